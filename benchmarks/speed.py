"""Whole studies on the CPU, as cold processes side by side: medsweep, stock Ray Tune and hand-tuned Ray Tune.

    python -m benchmarks.speed [WORKLOAD ...] [--runners medsweep stock tuned]

The baselines get medsweep's own plan, so the cells, splits and steps are the same, and a trial a core. They train
every trial, since Tune cannot know that two need the same fit. medsweep's time includes its audit and its report.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.radiographs import write_radiographs
from study import Study
from study.execution.launch import private_ray
from study.studyfile import parse_settings

_COVIDX = ["COVID-19", "normal", "pneumonia"]
_ONCE = ["repeats=1", "split={test: 0.2, val: 0.2}"]
_FIGURES = ["imbalance", "ablation", "depth_sweep", "image_size", "train_fraction", "pretraining"]

# Classes, images a class, their size on disk, and each study with its `--set` values.
WORKLOADS = {
    "resnets_112": (
        _COVIDX, 100, 1024,
        {"covidx_depth_sweep": [*_ONCE, "backbone=resnet18,resnet50", "image_size=112", "epochs=5"]},
    ),
    "depth_224": (_COVIDX, 25, 1024, {"covidx_depth_sweep": [*_ONCE, "epochs=3"]}),
    "loss_distance": (
        ["COVID-19", "normal"], 100, 512,
        {"covid_ct_loss_distance": [*_ONCE, "steps=40", "image_size=32", "width=32"]},
    ),
    "frozen": (_COVIDX, 100, 1024, {"frozen": _ONCE}),
    "figures": (_COVIDX, 5, 1024, {f"covidx_{name}": [*_ONCE, "epochs=1"] for name in _FIGURES}),
}  # fmt: skip

_FROZEN = {
    "data": {"name": "covidx", "positive": "COVID-19"},
    "params": {"method": "transfer", "weights": "imagenet", "epochs": 20, "flip": False, "rotation": 0, "crop": 1},
    "grid": {"backbone": ["resnet18", "resnet34"], "sampler": ["natural", "equal_weight"]},
}


def write_trials(study, settings, folder, number):
    """The baselines' work, from a plan made in an output folder that the timed run does not use."""
    prepared = Study.load(study, folder / "images", folder / "plan", parse_settings(settings)).prepare()
    plan, store, trials = prepared.plan, prepared.folder.output.store, []
    for download in prepared.planner.downloads.values():
        download.fetch(store)  # Fills the hub's cache, so that no runner pays for a download.
    for trial in plan.trials:
        fit, params = plan.fits[trial.fit], plan.cells[trial.cell].params
        params = {k: v for k, v in params.items() if k not in ("method", "protocol", "train_fraction", "workers")}
        split = {name: rows.tolist() for name, rows in store.read("splits", fit.split).arrays.items()}
        trials.append(
            {"method": fit.method, "params": params, "seed": fit.seed, "data": str(folder / "images")}
            | fit.task
            | split
        )
    (folder / f"trials-{number}.json").write_text(json.dumps(trials))
    return {key: fit.steps for key, fit in plan.fits.items()}


def timed(commands, folder, variables=None):
    began = time.perf_counter()
    with (folder / "log").open("ab") as log:
        for command in commands:
            environment = {
                **os.environ,
                "MLFLOW_DISABLE_TELEMETRY": "true",
                "PYTHONPATH": str(Path.cwd()),
                **(variables or {}),
            }
            if subprocess.run(
                [sys.executable, "-m", *command], stdout=log, stderr=log, env=environment, cwd=folder
            ).returncode:
                sys.exit((folder / "log").read_text()[-4000:])
    return time.perf_counter() - began


def measure(name, runners, folder):
    classes, per_class, size, studies = WORKLOADS[name]
    write_radiographs(folder / "images", classes, per_class, size)
    (folder / "frozen.yaml").write_text(yaml.safe_dump(_FROZEN))
    ours, steps = [], {}
    for number, (study, settings) in enumerate(studies.items()):
        study = str(folder / "frozen.yaml") if study == "frozen" else study
        steps |= write_trials(study, settings, folder, number)
        ours.append(["study.run", study, "--data", "images", *(f"--set={setting}" for setting in settings)])
    for runner in runners:
        if runner == "medsweep":
            yield runner, timed(ours, folder), sum(steps.values())
            yield "medsweep again", timed(ours, folder), 0
        else:
            loopback = {name: value for name, value in private_ray().items() if not name.startswith("MALLOC")}
            variables = loopback | {"RAY_USAGE_STATS_ENABLED": "0"}
            seconds = timed([["benchmarks.tune_baselines", runner, str(folder)]], folder, variables)
            yield runner, seconds, int((folder / f"{runner}.steps").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--runners", nargs="+", default=["medsweep", "tuned", "stock"])
    args = parser.parse_args()
    print("| workload | runner | seconds | × medsweep | steps |\n|---|---|---|---|---|")
    for name in args.workloads:
        with tempfile.TemporaryDirectory() as folder:
            times = {}
            for runner, seconds, steps in measure(name, args.runners, Path(folder)):
                times[runner] = seconds
                ratio = seconds / times.get("medsweep", float("nan"))
                print(f"| {name} | {runner} | {seconds:.1f} | {ratio:.2f} | {steps} |", flush=True)


if __name__ == "__main__":
    main()
