# The images are runs of near-identical frames. The paper splits by image; `grouped` keeps each run together.
description: Does an AC-GAN classify a small ultrasound set better than transfer learning does?
data: {name: ultrasound, positive: malignant, phantom: ultrasound}
split: {folds: 5, val: 0.2}
repeats: 1
params: {color: rgb, epochs: 200, batch_size: 40, head: linear}
grid:
  protocol: [grouped, by_image]
  model:
    acgan: {method: acgan}
    no_generator: {method: acgan, generator: false}
    resnet18: {method: transfer, backbone: resnet18}
    vgg16: {method: transfer, backbone: vgg16}
    vgg19: {method: transfer, backbone: vgg19}
select: accuracy
baseline: {model: no_generator}
demo:
  split: {folds: 3, val: 0.25}
  model: [acgan, no_generator, resnet18]
  image_size: 32
  width: 16
  epochs: 8
  batch_size: 8
  lr: 1e-3
paper:
  title: Ultrasound Image Classification using ACGAN with Small Training Dataset
  data: {name: Breast ultrasound (Rodrigues 2017), images: 250, classes: 2}
  budget: {epochs: 200}
  protocol: by_image
  figures:
    - {cell: {model: acgan, protocol: by_image}, scores: {accuracy: 0.988, sensitivity: 0.9867, specificity: 0.99}, source: Table 1}
    - {cell: {model: resnet18, protocol: by_image}, scores: {accuracy: 0.956, sensitivity: 0.96, specificity: 0.95}, source: Table 1}
    - {cell: {model: vgg16, protocol: by_image}, scores: {accuracy: 0.956, sensitivity: 0.9533, specificity: 0.96}, source: Table 1}
    - {cell: {model: vgg19, protocol: by_image}, scores: {accuracy: 0.964, sensitivity: 0.96, specificity: 0.97}, source: Table 1}
  claims:
    - text: The AC-GAN beats all three transferred networks
      cell: {model: acgan, protocol: by_image}
      beats: {model: [resnet18, vgg16, vgg19]}
