description: Which backbone, pretraining and sampler best find COVID-19 in a small, imbalanced X-ray set?
data: {name: covidx, rename: {COVID: COVID-19}, positive: COVID-19}
split: {test: 0.2, val: 0.2}
repeats: 3
params: {method: transfer, color: grey, image_size: 224, epochs: 20}
pretraining:
  chestxray14:
    data: {name: chestxray14, per_class: 1500, phantom: findings}
    params: {method: transfer, weights: imagenet, frozen: false, head: linear, color: grey, epochs: 20}
grid:
  backbone:
    - densenet121
    - densenet169
    - densenet201
    - tf_efficientnet_b4.aa_in1k  # timm's default weights for these three saw more than ImageNet.
    - tf_efficientnet_b5.aa_in1k
    - tf_efficientnet_b6.aa_in1k
    - resnet34
    - resnet50
    - resnet101
  weights: [imagenet, chestxray14]
  sampler: [natural, equal_weight, fixed_fraction]
select: average_precision_COVID-19
baseline: {weights: imagenet, sampler: natural}
analysis: {metrics: [accuracy, f1, auc, average_precision]}
demo:
  repeats: 2
  backbone: [resnet12, resnet18]
  image_size: 32
  epochs: 6
  pretraining.chestxray14.params.epochs: 4
paper:
  title: Identifying the Best Image Classification Algorithm for COVID-19 Diagnosis with a Small, Imbalanced Chest X-Ray Dataset
  data: {name: COVIDx, images: 13975, classes: 3}
  budget: {image_size: 224, batch_size: 32}
  figures:
    - cell: {backbone: densenet169, weights: chestxray14, sampler: fixed_fraction}
      scores: {sensitivity_COVID-19: 0.870, precision_COVID-19: 0.837}
      source: Conclusion
  claims:
    - text: Natural sampling never passes a recall of 0.7
      cell: {sampler: natural}
      metric: sensitivity_COVID-19
      below: 0.7
    - text: With a balancing sampler, ChestX-ray14 gives a higher precision than ImageNet
      cell: {weights: chestxray14, sampler: [equal_weight, fixed_fraction]}
      metric: precision_COVID-19
      beats: {weights: imagenet}
