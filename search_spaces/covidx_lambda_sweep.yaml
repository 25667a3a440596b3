description: How much do AuxCNN's three loss weights matter?
data: {name: covidx, rename: {COVID: COVID-19}, positive: COVID-19}
split: {test_per_class: 100, val: 0.2}
repeats: 3
params: {method: auxcnn, backbone: resnet18, color: grey, image_size: 224, epochs: 200, batch_size: 8, weights: imagenet}
grid:
  lambda_rec: [0.1, 0.2, 0.4]
  lambda_adv: [0.5, 1.0, 2.0]
  lambda_source: [0.25, 0.5, 0.75]
select: accuracy
baseline: {lambda_rec: 0.2, lambda_adv: 1.0, lambda_source: 0.5}
demo:
  repeats: 2
  split: {test_per_class: 20, val: 0.2}
  image_size: 16
  epochs: 1
  batch_size: 16
  backbone: resnet12
  lambda_rec: [0.2, 0.4]
  lambda_adv: [0.5, 1.0]
  lambda_source: [0.25, 0.5]
paper:
  title: A novel adversarial learning strategy for medical image classification
  data: {name: COVIDx5, images: 13958, classes: 3}
  budget: {epochs: 200, batch_size: 8, image_size: 224}
