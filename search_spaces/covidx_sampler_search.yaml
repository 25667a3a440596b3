description: With the same tuning budget for each, which sampler finds COVID-19 best?
data: {name: covidx, rename: {COVID: COVID-19}, positive: COVID-19}
split: {test: 0.2, val: 0.2}
repeats: 3
params: {method: transfer, backbone: densenet121, weights: imagenet, color: grey}
grid:
  sampler: [natural, equal_weight, fixed_fraction]
search:
  trials: 20
  confirm: 2
  space:
    lr: {low: 1e-5, high: 1e-2, log: true}
    weight_decay: {low: 1e-6, high: 1e-3, log: true}
    sampler_fraction: {low: 0.1, high: 0.7}  # Only fixed_fraction has one.
select: average_precision_COVID-19
baseline: {sampler: natural}
demo: {backbone: resnet12, image_size: 32, epochs: 6, repeats: 2, search.trials: 5}
