# Split as covid_ct_loss_distance is, so the two tables compare repeat by repeat.
description: What do autoencoders, supervised networks and a random forest reach on the same CT slices?
data:
  name: covid_ct
  rename: {COVID: COVID-19, NonCOVID: other, normal: other, pneumonia: other}
  positive: COVID-19
  phantom: ct
split: {test: 0.2, val: 0.2}
repeats: 3
params: {color: grey, border: 0.1, batch_size: 16, frozen: false, head: linear}
grid:
  model:
    untrained_encoder: {method: untrained_encoder}
    hb_dcae: {method: autoencoder, architecture: hb_dcae}
    pb_cae: {method: autoencoder, architecture: pb_cae}
    alexnet: {method: transfer, backbone: alexnet}
    vgg16: {method: transfer, backbone: vgg16}
    resnet50: {method: transfer, backbone: resnet50}
    random_forest: {method: random_forest}
select: accuracy
baseline: {model: untrained_encoder}
demo:
  image_size: 32
  width: 8
  steps: 100
  threshold_quantile: 0.9
  model:
    untrained_encoder: {method: untrained_encoder}
    hb_dcae: {method: autoencoder, architecture: hb_dcae}
    pb_cae: {method: autoencoder, architecture: pb_cae}
    resnet12: {method: transfer, backbone: resnet12}
    random_forest: {method: random_forest}
paper:
  title: How much BiGAN and CycleGAN-learned hidden features are effective for COVID-19 detection from CT images?
  data: {name: COVIDx-CT and other CT slices, images: 2000, classes: 2}
  figures:
    - {cell: {model: hb_dcae}, scores: {accuracy: 0.827}, source: Table 8}
    - {cell: {model: pb_cae}, scores: {accuracy: 0.761}, source: Table 8}
    - {cell: {model: alexnet}, scores: {accuracy: 0.906}, source: Table 9}
    - {cell: {model: vgg16}, scores: {accuracy: 0.914}, source: Table 9}
    - {cell: {model: resnet50}, scores: {accuracy: 0.9245}, source: Table 9}
    - {cell: {model: random_forest}, scores: {accuracy: 0.9004}, source: Table 9}
    - {system: CovidNet-CT, scores: {accuracy: 0.979}, source: Table 9}
    - {system: MERSGAN+, scores: {accuracy: 0.9765}, source: Table 9}
    - {system: A U-Net system, scores: {accuracy: 0.9656}, source: Table 9}
  claims:
    - {text: HB-DCAE is the better autoencoder, cell: {model: hb_dcae}, beats: {model: pb_cae}}
