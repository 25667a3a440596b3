"""Whole studies, as cold processes side by side: medsweep, stock Ray Tune and hand-tuned Ray Tune.

    python -m benchmarks.speed [WORKLOAD ...] [--runners medsweep stock tuned]

The baselines get medsweep's own plan, so the cells, splits, channels and steps are the same. They train
every trial, since Tune cannot know that two need the same fit. medsweep's time includes its audit and its report.
The row `--dry-run` is medsweep's estimate. Memory is the most that the machine's available memory fell by.

The workloads named gpu_* need a GPU. There stock Tune trains two epochs, and the rest of its time is extrapolated
from the second.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import yaml

from benchmarks.radiographs import write_radiographs
from study import Study
from study.config.study_file import parse_settings
from study.execution.ray_private import private_ray_variables
from study.execution.resources import this_machine

_COVIDX = ["COVID-19", "normal", "pneumonia"]
_ONCE = ["repeats=1", "split={test: 0.2, val: 0.2}"]
_FIGURES = ["imbalance", "ablation", "depth_sweep", "image_size", "train_fraction", "pretraining"]

# Classes, images a class, their size on disk, and each study with its `--set` values.
WORKLOADS = {
    "depth_224": (_COVIDX, 25, 1024, {"covidx_depth_sweep": [*_ONCE, "epochs=3"]}),
    "loss_distance": (
        ["COVID-19", "normal"], 100, 512,
        {"covid_ct_loss_distance": [*_ONCE, "repeats=2", "steps=30", "image_size=32", "width=32"]},
    ),
    "frozen": (_COVIDX, 100, 1024, {"frozen": _ONCE}),
    "figures": (_COVIDX, 20, 1024, {f"covidx_{name}": [*_ONCE, "epochs=1"] for name in _FIGURES}),
    "gpu_depth": (_COVIDX, 300, 1024, {"covidx_depth_sweep": [*_ONCE, "epochs=30"]}),
    "gpu_opscc": (["a", "b"], 300, 32, {"opscc_comparison": [*_ONCE, "epochs=200"]}),
    "gpu_ultrasound": (
        ["benign", "malignant"], 125, 96, {"ultrasound_acgan": ["protocol=by_image", "model=acgan,no_generator"]},
    ),
}  # fmt: skip

_FROZEN = {
    "data": {"name": "covidx", "positive": "COVID-19"},
    "params": {"method": "transfer", "weights": "imagenet", "epochs": 20, "flip": False, "rotation": 0, "crop": 1},
    "grid": {"backbone": ["resnet18", "resnet34"], "sampler": ["natural", "equal_weight"]},
}


def write_trials(study, settings, folder, number):
    """The baselines' work, from a plan made in an output folder that the timed run does not use."""
    planned = Study.load(study, folder / "images", folder / "plan", parse_settings(settings)).prepare()
    plan, store, trials = planned.plan, planned.folder.output.store, []
    for weights in planned.planner.weights.values():
        weights.fetch(store)  # Fills the hub's cache, so that no runner pays for a download.
        store.delete("weights", weights.key)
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


def timed(command, folder, variables=None):
    """Seconds, and GB of memory."""
    environment = {**os.environ, "MLFLOW_DISABLE_TELEMETRY": "true", **(variables or {})}
    environment["PYTHONPATH"] = os.pathsep.join([str(Path.cwd()), *sys.path[1:]])
    free, began = [psutil.virtual_memory().available], time.perf_counter()
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", *command], stdout=log, stderr=log, env=environment, cwd=folder
        )
    while process.poll() is None:
        time.sleep(0.1)
        free.append(psutil.virtual_memory().available)
    if process.returncode:
        sys.exit((folder / "log").read_text()[-4000:])
    return time.perf_counter() - began, (free[0] - min(free)) / 1e9


def foreseen(command, folder):
    """The dry run's seconds, memory and disk. It is told what the timed runs have done, but warms nothing for them."""
    if (done := folder / "runs/store/records").exists():
        shutil.copytree(done, folder / "plan/store/records", dirs_exist_ok=True)
    timed([*command, "--dry-run", "--out=plan"], folder)
    found = re.search(r"(\d+):(\d+):(\d+), (\S+) GB of memory, (\S+) GB of disk", (folder / "log").read_text())
    hours, minutes, seconds, memory, disk = map(float, found.groups()) if found else [0] * 5
    return 3600 * hours + 60 * minutes + seconds, memory, disk


def measure(name, runners, folder):
    """Rows of runner, seconds, memory, disk and steps."""
    classes, per_class, size, studies = WORKLOADS[name]
    write_radiographs(folder / "images", classes, per_class, size)
    (folder / "frozen.yaml").write_text(yaml.safe_dump(_FROZEN))
    ours, steps, here = [], {}, this_machine()
    for number, (study, settings) in enumerate(studies.items()):
        study = str(folder / "frozen.yaml") if study == "frozen" else study
        steps |= write_trials(study, settings, folder, number)
        ours.append(["study.run", study, "--data", "images", *(f"--set={setting}" for setting in settings)])
    for runner in runners:
        if runner == "medsweep" and here.gpus:
            yield runner, *timed(ours[0], folder), 0, sum(steps.values())
        elif runner == "medsweep":
            guesses, runs = np.hsplit(np.array([foreseen(one, folder) + timed(one, folder) for one in ours]), [3])
            disk = sum(file.stat().st_size for file in folder.glob("runs/store/*/*.np?")) / 1e9
            yield runner, runs[:, 0].sum(), runs[:, 1].max(), disk, sum(steps.values())
            yield "--dry-run", guesses[:, 0].sum(), guesses[:, 1].max(), guesses[:, 2].sum(), sum(steps.values())
            yield "medsweep again", *timed(ours[-1], folder), 0, 0
        else:
            is_shortened = runner == "stock" and here.gpus
            command = ["benchmarks.tune_baselines", runner, str(folder), str(here.cpus), str(here.gpus)]
            variables = private_ray_variables() | {"RAY_USAGE_STATS_ENABLED": "0"}
            seconds, memory = timed([*command, "2"] if is_shortened else command, folder, variables)
            done = json.loads((folder / f"{runner}.json").read_text())
            label = f"{runner}, extrapolated from {seconds:.0f} s" if is_shortened else runner
            yield label, seconds + done["skipped_seconds"], memory, 0, done["steps"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    suited = [name for name in WORKLOADS if name.startswith("gpu_") == bool(this_machine().gpus)]
    parser.add_argument("workloads", nargs="*", default=suited, help=", ".join(WORKLOADS))
    parser.add_argument("--runners", nargs="+", default=["medsweep", "tuned", "stock"])
    args = parser.parse_args()
    print("| workload | runner | seconds | × medsweep | GB of memory | GB of store | steps |\n" + "|---" * 7 + "|")
    for name in args.workloads:
        with tempfile.TemporaryDirectory() as folder:
            times = {}
            for runner, seconds, memory, disk, steps in measure(name, args.runners, Path(folder)):
                times[runner] = seconds
                ratio = seconds / times.get("medsweep", float("nan"))
                cells = name, runner, f"{seconds:.1f}", f"{ratio:.2f}", f"{memory:.1f}", f"{disk:.2f}", str(steps)
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
