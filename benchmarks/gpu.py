"""The training loop on one GPU against both baselines, as whole cold processes, without Ray or MLflow.

    python -m benchmarks.gpu [WORKLOAD ...]

Stock gives each trial a new process and the whole GPU, as Tune does by default. Tuned shares the GPU among
reused processes, as fractional GPUs with `reuse_actors` do. medsweep runs its fits in lanes of one process.
"""

import argparse
import functools
import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.radiographs import write_radiographs

_DEPTHS = [f"resnet{depth}" for depth in (12, 18, 34, 44, 50)]
_SMALL = {"backbone": "resnet12", "weights": "none", "image_size": 32}

# Images a class, their size on disk, epochs, and each trial's method and parameters.
WORKLOADS = {
    "depth": (
        300,
        1024,
        8,
        [(m, {"backbone": b, "weights": "none"}) for b, m in itertools.product(_DEPTHS, ("classifier", "auxcnn"))],
    ),
    "opscc": (
        300,
        32,
        20,
        [
            ("classifier", _SMALL | arm)
            for arm in ({}, {"sampler": "equal_weight"}, {"loss": "focal"}, {"hard_fraction": 0.25})
        ]
        + [("auxcnn", _SMALL | arm) for arm in ({"lambda_adv": 0.0}, {})],
    ),
    "ultrasound": (125, 96, 200, [("acgan", {})] * 5),
}


def write_trials(name, folder, epochs):
    per_class, size, default_epochs, cells = WORKLOADS[name]
    classes = ["a", "b"]
    labels = write_radiographs(folder / "images", classes, per_class, size)
    trials = []
    for seed, (method, params) in enumerate(cells):
        order = np.random.default_rng(seed).permutation(len(labels))
        parts = np.split(order, [len(order) * 64 // 100, len(order) * 80 // 100])
        trial = {"method": method, "params": params | {"epochs": epochs or default_epochs}, "seed": seed}
        trial |= {"data": str(folder / "images"), "labels": labels, "classes": classes, "positive": 1}
        trials.append(trial | {part: rows.tolist() for part, rows in zip(("train", "val", "test"), parts, strict=True)})
    (folder / "trials.json").write_text(json.dumps(trials))


def _baseline(trial, tuned):
    import torch

    from benchmarks.baselines import train

    torch.set_num_threads(2)
    multiprocessing.set_start_method("fork", force=True)  # For the DataLoader's workers.
    return train(trial, tuned, loader_workers=os.cpu_count() - 2)


def run_baseline(trials, tuned, processes):
    context, reuse = multiprocessing.get_context("spawn"), None if tuned else 1
    with ProcessPoolExecutor(processes if tuned else 1, context, max_tasks_per_child=reuse) as pool:
        return list(pool.map(functools.partial(_baseline, tuned=tuned), trials[::-1]))


def run_medsweep(trials):
    from benchmarks.baselines import DEVICE, resized_images
    from trainables import Task
    from trainables.engine.lanes import default_lanes, run_in_lanes
    from trainables.engine.loop import Job, Run
    from trainables.engine.runtime import choose_runtime
    from trainables.metrics import compute_metrics
    from trainables.registry import load_method

    pixels, results = functools.cache(resized_images), []

    def fit(trial):
        method = load_method(trial["method"])
        config, task = method.Config(**trial["params"]), Task(tuple(trial["classes"]), 1, trial["positive"])
        measure = functools.partial(compute_metrics, classes=task.classes, positive=task.positive)
        arrays = [np.array(trial[key]) for key in ("labels", "train", "val", "test")]
        images = pixels(trial["data"], config.image_size, "L")
        job = Job(method, config, task, images, config.image_size, *arrays, trial["seed"], measure, "accuracy")
        run = Run(job, choose_runtime(config, DEVICE))
        yield from run.steps()
        outcome = run.finish()
        decided = method.decide(config, task, outcome.outputs["test"], outcome.notes)
        results.append(
            {"test_accuracy": measure(job.labels[job.test], *decided)["accuracy"], "steps": run.position.step}
        )

    run_in_lanes(map(fit, trials[::-1]), DEVICE, default_lanes(DEVICE))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--runners", nargs="+", default=["medsweep", "tuned", "stock"])
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--processes", type=int, default=5, help="that share the GPU in the tuned baseline")
    parser.add_argument("--trials", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.trials:
        trials, (runner,) = json.loads(args.trials.read_text()), args.runners
        results = (
            run_medsweep(trials) if runner == "medsweep" else run_baseline(trials, runner == "tuned", args.processes)
        )
        print(json.dumps(results))
        return

    print("| workload | runner | seconds | × medsweep | steps | mean test accuracy |\n|---|---|---|---|---|---|")
    for name in args.workloads:
        with tempfile.TemporaryDirectory() as folder:
            write_trials(name, Path(folder), args.epochs)
            seconds = {}
            for runner in args.runners:
                command = [sys.executable, "-m", "benchmarks.gpu", "--trials", f"{folder}/trials.json"]
                command += ["--processes", str(args.processes), "--runners", runner]
                began = time.perf_counter()
                results = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
                seconds[runner] = time.perf_counter() - began
                ratio = seconds[runner] / seconds.get("medsweep", np.nan)
                steps, accuracy = sum(r["steps"] for r in results), np.mean([r["test_accuracy"] for r in results])
                print(
                    f"| {name} | {runner} | {seconds[runner]:.1f} | {ratio:.1f} | {steps} | {accuracy:.3f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
