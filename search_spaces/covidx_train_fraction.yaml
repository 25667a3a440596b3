description: Does adversarial reconstruction make up for a smaller training set?
data: {name: covidx, rename: {COVID: COVID-19}, positive: COVID-19}
split: {test_per_class: 100, val: 0.2}
repeats: 3
params: {color: grey, image_size: 224, epochs: 200, batch_size: 8, weights: imagenet, backbone: resnet18}
grid:
  train_fraction: [0.25, 0.5, 0.75, 1.0]
  method: [classifier, auxcnn]
select: accuracy
baseline: {method: classifier}
demo:
  repeats: 2
  split: {test_per_class: 20, val: 0.2}
  image_size: 32
  epochs: 3
  batch_size: 16
  backbone: resnet12
paper:
  title: A novel adversarial learning strategy for medical image classification
  data: {name: COVIDx5, images: 13958, classes: 3}
  budget: {epochs: 200, batch_size: 8, image_size: 224}
  figures:
    - {cell: {method: classifier, train_fraction: 1.0}, scores: {f1: 0.930}, source: Figure 14}
    - {cell: {method: classifier, train_fraction: 0.25}, scores: {f1: 0.888}, source: Figure 14}
    - cell: {method: auxcnn, train_fraction: 0.25}
      over: {train_fraction: 1.0}
      scores: {f1: -0.021}
      source: Figure 14
  claims:
    - {text: AuxCNN wins at every fraction, cell: {method: auxcnn}, metric: f1, beats: {method: classifier}}
