description: Does adversarial reconstruction help more without ImageNet weights?
data: {name: covidx, rename: {COVID: COVID-19}, positive: COVID-19}
split: {test_per_class: 100, val: 0.2}
repeats: 3
params: {color: grey, image_size: 224, epochs: 200, batch_size: 8}
grid:
  backbone: [resnet18, resnet34, resnet50]
  weights: [imagenet, none]
  method: [classifier, auxcnn]
select: accuracy
baseline: {method: classifier}
demo:
  repeats: 2
  split: {test_per_class: 20, val: 0.2}
  image_size: 24
  epochs: 2
  batch_size: 16
  backbone: [resnet12, resnet18]
paper:
  title: A novel adversarial learning strategy for medical image classification
  data: {name: COVIDx5, images: 13958, classes: 3}
  budget: {epochs: 200, batch_size: 8, image_size: 224}
  claims:
    - text: AuxCNN wins from ImageNet weights and from scratch
      cell: {method: auxcnn}
      metric: f1
      beats: {method: classifier}
