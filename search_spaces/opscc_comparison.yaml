# The paper's PET images are private. Any data with two classes serves: give it with --data.
description: Does adversarial reconstruction help on small images of two classes?
data: {name: opscc, phantom: ct}
split: {test_per_class: 100, val: 0.2}
repeats: 3
params: {backbone: resnet12, image_size: 32, epochs: 200, batch_size: 8, weights: none}
grid:
  arm:
    plain: {method: classifier}
    over_sampling: {method: classifier, sampler: equal_weight}
    focal: {method: classifier, loss: focal}
    hard_mining: {method: classifier, hard_fraction: 0.25}
    r_net: {method: auxcnn, lambda_adv: 0}
    auxcnn: {method: auxcnn}
select: accuracy
baseline: {arm: plain}
demo: {repeats: 2, epochs: 3, split: {test_per_class: 25, val: 0.2}}
paper:
  title: A novel adversarial learning strategy for medical image classification
  data: {name: OPSCC PET (private), images: 3255, classes: 2}
  budget: {epochs: 200, batch_size: 8, image_size: 32}
  figures:
    - {cell: {arm: plain}, scores: {auc: 0.9794}, source: Figure 9}
    - {cell: {arm: auxcnn}, scores: {auc: 0.9884}, source: Figure 9}
    - cell: {arm: auxcnn}
      over: {arm: plain}
      scores: {precision: 0.037, sensitivity: 0.037, specificity: 0.037, f1: 0.037}
      source: Figure 9
  claims:
    - {text: R-Net alone beats the plain classifier, cell: {arm: r_net}, metric: f1, beats: {arm: plain}}
    - text: AuxCNN beats the plain classifier and all three remedies
      cell: {arm: auxcnn}
      metric: f1
      beats: {arm: [plain, over_sampling, focal, hard_mining]}
