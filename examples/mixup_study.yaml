# study run examples/mixup_study.yaml --data IMAGES     (or --demo, for synthetic images)
description: Does mixup help a small network?
data: images
repeats: 3
params: {method: "mixup:Mixup", image_size: 32, epochs: 10, batch_size: 16}
grid:
  alpha: [0.0, 0.4]
baseline: {alpha: 0.0}
