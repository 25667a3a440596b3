"""Runs the baselines' training functions through Ray Tune and its MLflow callback, as a user of Ray would.

python -m benchmarks.tune_baselines stock|tuned FOLDER
"""

import json
import sys
from pathlib import Path

from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback

from study.execution.cluster import start_private_ray


def trainable(config, trials, tuned):
    from benchmarks.baselines import train

    tune.report(train(trials[config["trial"]], tuned, tune.report))


def main(runner, folder):
    tuned, folder = runner == "tuned", Path(folder)
    start_private_ray(folder)  # Spares the baselines the dashboard's start, and keeps them off the network.
    steps = 0
    for file in sorted(folder.glob("trials-*.json")):
        trials = json.loads(file.read_text())
        logger = MLflowLoggerCallback(f"sqlite:///{folder / runner}.db", experiment_name=file.stem)
        results = tune.Tuner(
            tune.with_parameters(trainable, trials=trials, tuned=tuned),
            param_space={"trial": tune.grid_search(range(len(trials)))},
            tune_config=tune.TuneConfig(reuse_actors=tuned),
            run_config=tune.RunConfig(storage_path=str(folder / runner), callbacks=[logger]),
        ).fit()
        assert not results.errors, results.errors
        steps += sum(result.metrics["steps"] for result in results)
    (folder / f"{runner}.steps").write_text(str(steps))


if __name__ == "__main__":
    main(*sys.argv[1:])
