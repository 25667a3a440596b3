"""Small studies on small files, for tests of every package."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

ROOT = Path(__file__).parent.parent

TINY = {"method": "classifier", "backbone": "resnet12", "weights": "none", "image_size": 16, "epochs": 12}


def real_data(name):
    """A public dataset under $MEDSWEEP_TEST_DATA; the test is skipped without it."""
    path = Path(os.environ.get("MEDSWEEP_TEST_DATA", ROOT.parent / "shared" / "data"), name)
    if not path.exists():
        pytest.skip(f"the public dataset {name} is not under $MEDSWEEP_TEST_DATA")
    return path


def write_class_folders(root, classes=("clear", "spot"), per_class=24, size=32, seed=0):
    """Noise, with a central patch that is brighter in each next class."""
    rng = np.random.default_rng(seed)
    for level, name in enumerate(classes):
        (root / name).mkdir(parents=True)
        for number in range(per_class):
            image = rng.uniform(0, 120, (size, size))
            image[size // 4 : -size // 4, size // 4 : -size // 4] += 130 * level / (len(classes) - 1)
            Image.fromarray(image.astype(np.uint8)).save(root / name / f"{name}-{number:03}.png")
    return root


def write_study(path, data, params=None, **keys):
    """A study file with the TINY parameters, less those on the grid."""
    params = {k: v for k, v in (TINY | (params or {})).items() if k not in keys.get("grid", {})}
    data = data if isinstance(data, dict) else str(data)
    path.write_text(yaml.safe_dump({"data": data, "repeats": 2, "params": params, **keys}, sort_keys=False))
    return path


def study_command(*arguments):
    return [sys.executable, "-m", "study", *map(str, arguments)]


def cli(*arguments, cwd=None, env=None):
    """Run `study ARGUMENTS` as a process."""
    variables = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    return subprocess.run(study_command(*arguments), capture_output=True, text=True, cwd=cwd, env=variables)


def train_here(study):
    """A loaded study's results, from the real worker but without the seconds that Ray and MLflow take to start."""
    from study.analysis.results import collect_results
    from study.report.write import write_results
    from study.runner.earlier import replace_plan, settle_earlier
    from study.store.sources import record_source
    from study.worker.evaluate import evaluate
    from study.worker.in_process import ensure_fit

    planned = study.prepare()
    record_source(study.output.files, planned.folder.name, study.name, study.file)
    replace_plan(planned)
    for key in planned.plan.fits:
        ensure_fit(planned, key, "cpu", threads=1)
    for job in planned.plan.missing_evaluations(study.output.store):
        evaluate(study.output.store, job, "cpu", threads=1)
    results = collect_results(planned.folder, planned.plan)
    write_results(planned.folder, results)
    settle_earlier(results)
    return results
