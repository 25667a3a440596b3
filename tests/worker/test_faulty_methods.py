"""A method's fault fails its own trial, by its real name, and every other cell keeps its results."""

import json
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from study import Study, StudyError, export_model
from study.base import logs
from study.base.exits import exit_as_error
from study.cli.dry_run import show_dry_run
from study.worker.last_words import take_last_words
from study.worker.watchdog_main import Silence
from tests.support import ROOT, cli, train_here, write_study
from trainables import Method, Task, Training
from trainables.engine.checks import BadOutput, checked_decisions


def write_faulty(tmp_path, images, method="Faulty", **keys):
    params = {"method": f"tests.worker.faulty:{method}", "image_size": 8, "epochs": 2}
    file = tmp_path / "faulty.yaml"
    file.write_text(json.dumps({"data": str(images), "repeats": 1, "params": params, **keys}))
    return file


def assert_causes(trials, axis, causes):
    trials = trials.set_index(axis)
    assert trials["status"].to_dict() == {"none": "finished"} | dict.fromkeys(causes, "failed")
    assert trials["test_auc"].notna().sum() == 1
    for name, cause in causes.items():
        assert cause in trials["error"][name]


BAD_DECISIONS = {
    "nan": "finite scores",
    "one score": "scores of shape",
    "signs": "from 0 to 1, not -1",
    "fractions": "whole numbers",
    "names": "that are numbers",
    "scores alone": "two arrays",
}
BAD_STEPS = {
    "one row": "a row for each",
    "extra columns": "a logit for each image and class",
    "exit": "sys.exit(0)",
    "exit at the start": "sys.exit('bad config')",
    "exit at the end": "sys.exit()",
}


@pytest.mark.parametrize(
    ("method", "axis", "causes"),
    [
        ("Faulty", "fault", BAD_STEPS),
        ("OwnRule", "fault", BAD_DECISIONS),
        ("OwnRule", "rule", BAD_DECISIONS | {"exit": "sys.exit(3)"}),
    ],
)
def test_a_bad_method_fails_its_own_trial(tmp_path, images, method, axis, causes):
    file = write_faulty(tmp_path, images, method, grid={axis: [*causes, "none"]})
    results = train_here(Study.load(file, out=tmp_path / "runs"))
    assert_causes(results.trials, axis, causes)
    assert len(results.folder.output.store.keys("records")) == 1
    assert export_model(results, tmp_path / "model").params[axis] == "none"


@pytest.mark.parametrize(
    ("scores", "predicted", "cause"),
    [([[2.0, 0.0]], [[1, 0]], "probabilities"), ([[1.0, 0.0]], [0], "shape"), ([[1.0, 0.0]], [[2, 0]], "not 2")],
)
def test_multilabel_decisions_and_declared_probabilities_are_checked(scores, predicted, cause):
    class Declared(Method):
        gives_probabilities = True
        decide = classmethod(lambda *_: (scores, predicted))

    with pytest.raises(BadOutput, match=cause):
        checked_decisions(Declared, Training(), Task(("a", "b"), 1, multilabel=True), np.zeros((1, 2)), {})


def test_an_exit_on_import_is_refused_and_a_signal_still_ends_the_process(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "leaves_at_once.py").write_text("import sys\nsys.exit(0)")
    with pytest.raises(StudyError, match=r"called sys\.exit\(0\)"):
        Study.load(write_study(tmp_path / "s.yaml", "x", {"method": "leaves_at_once:Net"}))
    before = signal.signal(signal.SIGUSR1, lambda *_: sys.exit(143))
    with pytest.raises(SystemExit), exit_as_error():
        signal.raise_signal(signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("damage", ["cut", "flipped", "deleted"])
def test_a_dry_run_does_not_count_a_fit_with_damaged_weights(tmp_path, images, capsys, damage):
    study = Study.load(write_faulty(tmp_path, images, repeats=2), out=tmp_path / "runs")
    train_here(study)
    path = next((tmp_path / "runs/store/weights").iterdir())
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data[:100] if damage == "cut" else data)
    if damage == "deleted":
        path.unlink()
    capsys.readouterr()
    show_dry_run(study.prepare(), None, as_json=True)
    assert json.loads(capsys.readouterr().out)["cached"] == 1
    assert len(study.folder.output.store.keys("records")) == 2


@pytest.mark.parametrize(
    ("share", "work_limit", "expected"),
    [(0.01, 60, 61), (1, 60, 61), (8, 60, 61), (0.125, 60, 481), (0.125, np.inf, None)],
)
def test_a_worker_that_gets_less_of_the_processor_gets_longer(share, work_limit, expected):
    silence = Silence()
    assert next((second for second in range(1, 9999) if silence.is_hang(1, share, 60, work_limit)), None) == expected


def test_a_long_log_keeps_its_end_and_its_writer(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MOST_BYTES", 1000)
    path = tmp_path / "ray.log"
    with path.open("ab", buffering=0) as writer:
        writer.write(b"x" * 5000 + b"last")
        logs.shorten_log(path)
        writer.write(b" and more")
    assert path.read_bytes().endswith(b"x" * 96 + b"last and more") and path.stat().st_size < 200


IN_LANES = """
import sys
from study import Study
from study.worker.train import train_fits
from study.worker.watchdog import Watchdog

planned = Study.load(sys.argv[1], out=sys.argv[2]).prepare()
train_fits(planned.folder.output.store, list(planned.plan.fits.values()), "cpu", 1, lanes=3, watchdog=Watchdog())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("crash", "Segmentation fault"), ("hang", "it hung"), ("print", "it hung"), ("long finish", None)],
)
def test_of_the_fits_in_one_process_the_right_one_is_blamed(tmp_path, images, fault, cause):
    file = write_faulty(tmp_path, images, grid={"fault": ["first", fault, "last"]})
    planned = Study.load(file, out=tmp_path / "runs").prepare()
    with (tmp_path / "worker.log").open("wb") as log:
        command = [sys.executable, "-c", IN_LANES, file, tmp_path / "runs"]
        process = subprocess.run(command, cwd=ROOT, stdout=log, stderr=log)
    first, middle, last = (take_last_words(planned.folder.output.store, key) for key in planned.plan.fits)
    assert (first, last, process.returncode == 0) == (None, None, cause is None)
    assert cause in middle if cause else middle is None
    assert (tmp_path / "worker.log").stat().st_size < 2 * logs.MOST_BYTES


@pytest.mark.slow
def test_a_run_retries_a_crash_and_then_names_it(tmp_path, images):
    causes = {"crash": "crashed (Segmentation fault)", "exit": "sys.exit(0)"}
    file = write_faulty(tmp_path, images, grid={"fault": [*causes, "none"]}, resources={"cpus": 1})
    process = cli("run", file, "--out", tmp_path / "runs")
    assert process.returncode == 1, process.stdout + process.stderr
    assert_causes(pd.read_parquet(tmp_path / "runs/faulty/trials.parquet"), "fault", causes)
    assert (tmp_path / "runs/faulty/ray.log").read_text().count("Fatal Python error") >= 3
    assert not list((tmp_path / "runs").rglob("*.partial"))
