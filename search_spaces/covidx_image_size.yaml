description: Does adversarial reconstruction help at every image size?
data: {name: covidx, rename: {COVID: COVID-19}, positive: COVID-19}
split: {test_per_class: 100, val: 0.2}
repeats: 3
params: {color: grey, epochs: 200, batch_size: 8, weights: imagenet}
grid:
  backbone: [resnet18, resnet50]
  image_size: [112, 224, 448]
  method: [classifier, auxcnn]
select: accuracy
baseline: {method: classifier}
demo:
  repeats: 2
  split: {test_per_class: 20, val: 0.2}
  epochs: 1
  batch_size: 16
  backbone: [resnet12, resnet18]
  image_size: [16, 32]
paper:
  title: A novel adversarial learning strategy for medical image classification
  data: {name: COVIDx5, images: 13958, classes: 3}
  budget: {epochs: 200, batch_size: 8, image_size: [112, 224, 448]}
  claims:
    - text: ResNet18 gains at every size
      cell: {backbone: resnet18, method: auxcnn}
      metric: f1
      beats: {method: classifier}
    - text: ResNet50 gains at 112 and 224 px
      cell: {backbone: resnet50, method: auxcnn, image_size: [112, 224]}
      metric: f1
      beats: {method: classifier}
    - text: ResNet50 at 448 px gains nothing
      cell: {backbone: resnet50, method: auxcnn, image_size: 448}
      metric: f1
      no_better_than: {method: classifier}
