"""Runs the baselines' training functions through Ray Tune and its MLflow callback, as a user of Ray would.

python -m benchmarks.tune_baselines stock|tuned FOLDER CPUS GPUS [EPOCHS]

On CPUs each trial gets a core. On a GPU a stock trial gets the card and every core for its DataLoader, and five tuned
trials share the card. With EPOCHS the trials stop there, and the time of their other epochs is extrapolated.
"""

import json
import sys
from pathlib import Path

from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback

from study.execution.private_cluster import start_private_ray
from study.execution.resources import Node


def trainable(config, trials, tuned, loader_workers):
    from benchmarks.baselines import train

    tune.report(train(trials[config["trial"]], tuned, tune.report, loader_workers))


def main(runner, folder, cpus, gpus, epochs=None):
    tuned, folder, node = runner == "tuned", Path(folder), Node(int(cpus), int(gpus))
    start_private_ray(folder, node)  # Spares the baselines the dashboard's start, and keeps them off the network.
    resources, loader_workers = {"CPU": 1}, 0
    if node.gpus and tuned:
        resources = {"CPU": max(node.cpus // node.gpus // 5, 1), "GPU": 0.2}
    elif node.gpus:
        resources, loader_workers = {"CPU": node.cpus // node.gpus, "GPU": 1}, max(node.cpus // node.gpus - 2, 0)
    steps, skipped_seconds = 0, 0
    for file in sorted(folder.glob("trials-*.json")):
        trials = json.loads(file.read_text())
        budgets = [trial["params"].get("epochs") for trial in trials]
        for trial in trials if epochs else ():
            trial["params"]["epochs"] = int(epochs)
        logger = MLflowLoggerCallback(f"sqlite:///{folder / runner}.db", experiment_name=file.stem)
        function = tune.with_parameters(trainable, trials=trials, tuned=tuned, loader_workers=loader_workers)
        results = tune.Tuner(
            tune.with_resources(function, resources),
            param_space={"trial": tune.grid_search(range(len(trials)))},
            tune_config=tune.TuneConfig(reuse_actors=tuned),
            run_config=tune.RunConfig(storage_path=str(folder / runner), callbacks=[logger]),
        ).fit()
        assert not results.errors, results.errors
        for result in results:
            steps += result.metrics["steps"]
            if epochs:
                skipped = budgets[result.config["trial"]] - int(epochs)
                skipped_seconds += skipped * result.metrics["epoch_seconds"] / node.gpus
    (folder / f"{runner}.json").write_text(json.dumps({"steps": steps, "skipped_seconds": skipped_seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
