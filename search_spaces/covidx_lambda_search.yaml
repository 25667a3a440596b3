description: With the same tuning budget for both, does AuxCNN still beat the plain classifier?
data: {name: covidx, rename: {COVID: COVID-19}, positive: COVID-19}
split: {test_per_class: 100, val: 0.2}
repeats: 3
params: {backbone: resnet18, weights: imagenet, color: grey, image_size: 224, epochs: 200, batch_size: 8}
grid:
  method: [classifier, auxcnn]
search:
  trials: 30
  confirm: 3
  space:  # The classifier has no λ, so its trials all go to lr.
    lr: {low: 1e-5, high: 1e-2, log: true}
    lambda_rec: {low: 0.02, high: 2, log: true}
    lambda_adv: {low: 0.1, high: 10, log: true}
    lambda_source: {low: 0, high: 1}
select: accuracy
baseline: {method: classifier}
demo:
  {backbone: resnet12, image_size: 16, epochs: 5, batch_size: 16, repeats: 2, split: {test_per_class: 20},
   search.trials: 6, search.confirm: 2}
