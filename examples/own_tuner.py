"""Any method in your own Ray Tune `Tuner`: python examples/own_tuner.py IMAGES"""

import sys
from pathlib import Path

from local_ray import local_ray
from mixup import Mixup

import study

with local_ray():
    from ray import tune

    trainable = study.as_trainable(Mixup, data=sys.argv[1], image_size=32, epochs=8, batch_size=16)
    results = tune.Tuner(
        trainable,
        param_space={"lr": tune.grid_search([1e-4, 3e-3])},
        tune_config=tune.TuneConfig(metric="val_accuracy", mode="max", reuse_actors=True),
        run_config=tune.RunConfig(storage_path=str(Path("ray_results").absolute()), verbose=0),
    ).fit()

best = results.get_best_result()
print(f"Validation chose lr {best.config['lr']}; its test accuracy is {best.metrics['test_accuracy']:.3f}")
