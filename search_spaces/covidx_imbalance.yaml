description: Does adversarial reconstruction beat the usual remedies for class imbalance?
data: {name: covidx, rename: {COVID: COVID-19}, positive: COVID-19}
split: {test_per_class: 100, val: 0.2}
repeats: 3
params: {color: grey, image_size: 224, epochs: 200, batch_size: 8, weights: imagenet}
grid:
  backbone: [resnet18, resnet50]
  arm:
    plain: {method: classifier}
    over_sampling: {method: classifier, sampler: equal_weight}
    focal: {method: classifier, loss: focal}
    hard_mining: {method: classifier, hard_fraction: 0.25}
    auxcnn: {method: auxcnn}
select: accuracy
baseline: {arm: plain}
demo:
  repeats: 2
  split: {test_per_class: 20, val: 0.2}
  image_size: 32
  epochs: 2
  batch_size: 16
  backbone: [resnet12, resnet18]
paper:
  title: A novel adversarial learning strategy for medical image classification
  data: {name: COVIDx5, images: 13958, classes: 3}
  budget: {epochs: 200, batch_size: 8, image_size: 224}
  figures:
    - cell: {backbone: resnet50, arm: auxcnn}
      over: {arm: plain}
      scores: {precision: 0.015, sensitivity: 0.015, specificity: 0.008, f1: 0.015}
      source: Figure 8
  claims:
    - text: On ResNet50, AuxCNN beats the plain classifier and all three remedies
      cell: {backbone: resnet50, arm: auxcnn}
      metric: f1
      beats: {arm: [plain, over_sampling, focal, hard_mining]}
    - text: On ResNet18, AuxCNN beats the plain classifier
      cell: {backbone: resnet18, arm: auxcnn}
      metric: f1
      beats: {arm: plain}
    - text: On ResNet18, AuxCNN is no better than over-sampling
      cell: {backbone: resnet18, arm: auxcnn}
      metric: f1
      no_better_than: {arm: over_sampling}
