"""The process that runs Ray Tune over a plan's missing fits. `launch` starts it."""

import contextlib
import json
import os
import shutil
import sys
import threading
from pathlib import Path

import psutil
import ray
from ray import tune

from study.atomic import write_text
from study.children import parent_is_done
from study.errors import StudyError
from study.execution.queue import FitQueue
from study.execution.resources import choose_resources, describe
from study.execution.trainable import train_fits
from study.folder import Output, StudyFolder

_RETRIES = 2


def drive(folder: StudyFolder, scratch: Path) -> None:
    plan, store = folder.load_plan(), folder.output.store
    fits = [plan.fits[key] for key in json.loads((scratch / "keys.json").read_text())]
    ray.init(address="local", include_dashboard=False, _temp_dir=str(scratch / "ray"))
    found = ray.cluster_resources()
    request = choose_resources(plan.spec.resources, found, len(plan.fits))
    write_text(scratch / "resources", describe(found))
    tune.Tuner(
        tune.with_resources(train_fits, request),
        tune_config=tune.TuneConfig(
            search_alg=FitQueue(store, fits, int(request["CPU"])),
            num_samples=len(fits),
            max_concurrent_trials=2 * int(found["CPU"]),
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            storage_path=str(scratch / "tune"), verbose=0, failure_config=tune.FailureConfig(_RETRIES)
        ),
    ).fit()


def _end_with_parent(scratch: Path) -> None:
    """All that matters is in the store, so Ray's processes are ended outright, which saves seconds."""
    parent_is_done().wait()
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def main(out: str, name: str, scratch: str) -> None:
    ending = threading.Thread(target=_end_with_parent, args=(Path(scratch),), daemon=True)
    ending.start()
    try:
        drive(StudyFolder(Output.at(out), name), Path(scratch))
    except StudyError as refusal:
        write_text(Path(scratch, "refusal"), str(refusal))
    else:
        ending.join(30)


if __name__ == "__main__":
    main(*sys.argv[1:])
