description: Does adversarial reconstruction help at every ResNet depth?
data: {name: covidx, rename: {COVID: COVID-19}, positive: COVID-19}
split: {test_per_class: 100, val: 0.2}
repeats: 3
params: {color: grey, image_size: 224, epochs: 200, batch_size: 8, weights: none}
grid:
  backbone: [resnet12, resnet18, resnet34, resnet44, resnet50]
  method: [classifier, auxcnn]
select: accuracy
baseline: {method: classifier}
demo:
  repeats: 2
  split: {test_per_class: 20, val: 0.2}
  image_size: 32
  epochs: 2
  batch_size: 16
paper:
  title: A novel adversarial learning strategy for medical image classification
  data: {name: COVIDx5, images: 13958, classes: 3}
  budget: {epochs: 200, batch_size: 8, image_size: 224}
  figures:
    - cell: {backbone: resnet50, method: auxcnn}
      over: {method: classifier}
      scores: {precision: 0.036, sensitivity: 0.038, specificity: 0.019, f1: 0.038}
      source: Figure 12
  claims:
    - {text: AuxCNN wins at every depth, cell: {method: auxcnn}, metric: f1, beats: {method: classifier}}
    - text: ResNet18 is AuxCNN's best depth
      cell: {backbone: resnet18, method: auxcnn}
      metric: f1
      beats: {backbone: [resnet12, resnet34, resnet44, resnet50]}
