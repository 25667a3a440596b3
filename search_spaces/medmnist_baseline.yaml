description: Does a ResNet-18 at 28 px reach its published MedMNIST score?
data: medmnist/breastmnist.npz  # Any other MedMNIST file serves, with --data.
split: official
repeats: 3
params:
  {method: classifier, backbone: resnet18_small, weights: none, image_size: 28, epochs: 60, batch_size: 64, beta1: 0.9,
   flip: false, rotation: 0}
select: auc
demo: {epochs: 3, batch_size: 16, image_size: 20, repeats: 2, split: {test: 0.2}}
