description: Does adversarial reconstruction help at every ResNet depth?
data: {name: covidx, rename: {COVID: COVID-19}, positive: COVID-19}
split: {test_per_class: 100, val: 0.2}
repeats: 3
params: {image_size: 224, epochs: 200, batch_size: 8, weights: none}
grid:
  backbone: [resnet12, resnet18, resnet34, resnet44, resnet50]
  method: [classifier, auxcnn]
select: accuracy
baseline: {method: classifier}
demo: {image_size: 32, epochs: 4, batch_size: 16, split: {test_per_class: 20, val: 0.2}}
