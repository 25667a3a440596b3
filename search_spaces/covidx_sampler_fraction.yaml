description: How large a share of each batch should be COVID-19, and should the backbone train too?
data: {name: covidx, rename: {COVID: COVID-19}, positive: COVID-19}
split: {test: 0.2, val: 0.2}
repeats: 3
params: {method: transfer, backbone: densenet121, sampler: fixed_fraction, color: grey, image_size: 224, epochs: 20}
grid:
  sampler_fraction: [0.1, 0.2, 0.3, 0.4, 0.5]
  frozen: [true, false]
select: average_precision_COVID-19
baseline: {sampler_fraction: 0.3}
analysis: {metrics: [accuracy, f1, auc, average_precision]}
demo: {repeats: 2, backbone: resnet12, image_size: 32, epochs: 8, sampler_fraction: [0.1, 0.3, 0.5]}
paper:
  title: Identifying the Best Image Classification Algorithm for COVID-19 Diagnosis with a Small, Imbalanced Chest X-Ray Dataset
  data: {name: COVIDx, images: 13975, classes: 3}
  budget: {image_size: 224, batch_size: 32}
