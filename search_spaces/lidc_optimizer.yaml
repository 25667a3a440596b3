description: Do a Wiener filter and the choice of optimiser change how well an AC-GAN finds lung nodules?
data: {name: lidc, positive: nodule, readers: 3, phantom: nodule}
split: {folds: 10, val: 0.1}
repeats: 1
params: {method: acgan, architecture: odena, window: lung, lung_extraction: true, image_size: 128, steps: 50000}
grid:
  filter: [none, wiener]
  optimizer: [adagrad, rmsprop, adam]
select: accuracy
baseline: {filter: none}
analysis: {patient_pooling: max}
demo: {split: {folds: 2, val: 0.2}, image_size: 32, width: 2, dropout: 0.1, batch_size: 16, steps: 200}
paper:
  title: Auxiliary Classifier of Generative Adversarial Network for Lung Cancer Diagnosis
  data: {name: LIDC-IDRI, images: 14995, classes: 2}
  budget: {steps: 50000, batch_size: 100}
  figures:
    - {cell: {filter: none, optimizer: adagrad}, scores: {accuracy: 0.887}, source: Figure 8}
    - {cell: {filter: none, optimizer: rmsprop}, scores: {accuracy: 0.916}, source: Figure 8}
    - {cell: {filter: none, optimizer: adam}, scores: {accuracy: 0.934}, source: Figure 8}
    - {cell: {filter: wiener, optimizer: adagrad}, scores: {sensitivity: 0.949}, source: Figure 9}
    - {cell: {filter: wiener, optimizer: rmsprop}, scores: {sensitivity: 0.973}, source: Figure 9}
    - cell: {filter: wiener, optimizer: adam}
      scores: {accuracy: 0.988, sensitivity: 0.989, specificity: 0.988}
      source: Figure 9
  claims:
    - {text: The Wiener filter helps every optimiser, cell: {filter: wiener}, beats: {filter: none}}
    - {text: Adam is the best optimiser, cell: {optimizer: adam}, beats: {optimizer: [adagrad, rmsprop]}}
