# The distance acts after training, so the 16 cells share 4 fits per repeat.
description: Which GAN and which distance best detect COVID-19 in CT, having seen only COVID-19?
data:
  name: covid_ct
  rename: {COVID: COVID-19, NonCOVID: other, normal: other, pneumonia: other}
  positive: COVID-19
  phantom: ct
split: {test: 0.2, val: 0.2}
repeats: 3
params: {color: grey, border: 0.1, batch_size: 16}
grid:
  model:
    ce_bigan: {method: bigan, gan_loss: ce}
    ls_bigan: {method: bigan, gan_loss: ls}
    w_bigan: {method: bigan, gan_loss: wasserstein}
    ls_cyclegan: {method: cyclegan, gan_loss: ls}
  distance: [euclidean, kl, correlation, js]
select: accuracy
baseline: {model: ce_bigan}
demo: {repeats: 2, image_size: 32, width: 8, latent: 128, blocks: 1, steps: 100, threshold_quantile: 0.9}
paper:
  title: How much BiGAN and CycleGAN-learned hidden features are effective for COVID-19 detection from CT images?
  data: {name: COVIDx-CT and other CT slices, images: 2000, classes: 2}
  budget: {image_size: 100, steps: [7000, 115000, 140000, 350000]}
  figures:
    - {cell: {model: ce_bigan, distance: euclidean}, scores: {accuracy: 0.976}, source: Table 7}
    - {cell: {model: ce_bigan, distance: kl}, scores: {accuracy: 0.974}, source: Table 7}
    - {cell: {model: ce_bigan, distance: correlation}, scores: {accuracy: 0.977}, source: Table 7}
    - {cell: {model: ce_bigan, distance: js}, scores: {accuracy: 0.972}, source: Table 7}
    - {cell: {model: ls_bigan, distance: euclidean}, scores: {accuracy: 0.949}, source: Table 7}
    - {cell: {model: ls_bigan, distance: kl}, scores: {accuracy: 0.956}, source: Table 7}
    - {cell: {model: ls_bigan, distance: correlation}, scores: {accuracy: 0.964}, source: Table 7}
    - {cell: {model: ls_bigan, distance: js}, scores: {accuracy: 0.930}, source: Table 7}
    - {cell: {model: w_bigan, distance: euclidean}, scores: {accuracy: 0.977}, source: Table 7}
    - {cell: {model: w_bigan, distance: kl}, scores: {accuracy: 0.977}, source: Table 7}
    - {cell: {model: w_bigan, distance: correlation}, scores: {accuracy: 0.977}, source: Table 7}
    - {cell: {model: w_bigan, distance: js}, scores: {accuracy: 0.978}, source: Table 7}
    - {cell: {model: ls_cyclegan, distance: euclidean}, scores: {accuracy: 0.976}, source: Table 7}
    - {cell: {model: ls_cyclegan, distance: kl}, scores: {accuracy: 0.986}, source: Table 7}
    - {cell: {model: ls_cyclegan, distance: correlation}, scores: {accuracy: 0.970}, source: Table 7}
    - {cell: {model: ls_cyclegan, distance: js}, scores: {accuracy: 0.987}, source: Table 7}
  claims:
    - {text: Every model and distance is right on more than 92% of slices, above: 0.92}
    - text: With the Jensen-Shannon distance, CycleGAN beats each BiGAN
      cell: {model: ls_cyclegan, distance: js}
      beats: {model: [ce_bigan, ls_bigan, w_bigan]}
