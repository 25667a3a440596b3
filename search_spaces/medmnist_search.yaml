description: How far does a search take a ResNet-18 on MedMNIST?
data: medmnist/breastmnist.npz  # Any other MedMNIST file serves, with --data.
split: official
repeats: 3
params: {method: classifier, backbone: resnet18_small, weights: none, image_size: 28, epochs: 60, batch_size: 64, beta1: 0.9}
search:
  trials: 30
  confirm: 3
  space:
    lr: {low: 1e-4, high: 1e-2, log: true}
    weight_decay: {low: 1e-6, high: 1e-2, log: true}
    rotation: {low: 0, high: 20}
    crop: {low: 0.5, high: 1}
    jitter: {low: 0, high: 0.4}
    flip: [false, true]
    sampler: [natural, equal_weight]
select: auc
demo:
  {backbone: resnet12, epochs: 8, batch_size: 16, repeats: 2, split: {test: 0.2}, search.trials: 8, search.confirm: 2}
