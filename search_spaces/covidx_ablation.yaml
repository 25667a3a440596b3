description: Is reconstruction enough, or does the gain need the discriminator?
data: {name: covidx, rename: {COVID: COVID-19}, positive: COVID-19}
split: {test_per_class: 100, val: 0.2}
repeats: 3
params: {color: grey, epochs: 200, batch_size: 8, weights: imagenet}
grid:
  backbone: [resnet18, resnet50]
  image_size: [224, 448]
  arm:
    plain: {method: classifier}
    r_net: {method: auxcnn, lambda_adv: 0}
    auxcnn: {method: auxcnn}
select: accuracy
baseline: {arm: plain}
demo:
  repeats: 2
  split: {test_per_class: 20, val: 0.2}
  epochs: 1
  batch_size: 16
  backbone: [resnet12, resnet18]
  image_size: [16, 24]
paper:
  title: A novel adversarial learning strategy for medical image classification
  data: {name: COVIDx5, images: 13958, classes: 3}
  budget: {epochs: 200, batch_size: 8, image_size: [224, 448]}
  claims:
    - {text: R-Net alone brings no gain, cell: {arm: r_net}, metric: f1, no_better_than: {arm: plain}}
    - text: At 224 px, R-Net with D-Net beats the plain classifier
      cell: {arm: auxcnn, image_size: 224}
      metric: f1
      beats: {arm: plain}
    - text: ResNet50 at 448 px gains nothing
      cell: {arm: auxcnn, backbone: resnet50, image_size: 448}
      metric: f1
      no_better_than: {arm: plain}
