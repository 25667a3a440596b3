import os
import shutil
import signal
from types import SimpleNamespace

import pytest

from tests.support import cli, write_class_folders, write_study

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
for name in ("STUDY_DATA", "MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
    os.environ.pop(name, None)

# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU; `make test-gpu` runs these")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail the tests marked gpu if there is no GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)("PyTorch finds no GPU")


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """Two class folders that a tiny network learns in seconds. Do not change them."""
    return write_class_folders(tmp_path_factory.mktemp("images") / "spots")


@pytest.fixture(scope="session")
def finished(images, tmp_path_factory):
    """One run of the command line through real Ray and MLflow. Copy `out` before changing anything in it."""
    home = tmp_path_factory.mktemp("finished")
    grid = {"method": ["classifier", "auxcnn"]}
    scans = shutil.copytree(images, home / "spots")
    files = sorted(scans.glob("*/*.png"))
    rows = [f"{file.relative_to(scans)},{file.parent.name},MRN-7001{n // 2:02}" for n, file in enumerate(files)]
    (scans / "labels.csv").write_text("\n".join(["image,label,patient", *rows]))
    data = {"name": str(scans), "positive": "spot"}
    file = write_study(home / "spots.yaml", data, {"lambda_adv": 0}, grid=grid, baseline={"method": "classifier"})
    process = cli("run", file, "--out", home / "runs")
    assert process.returncode == 0, process.stdout + process.stderr
    return SimpleNamespace(file=file, out=home / "runs", folder=home / "runs" / "spots", stdout=process.stdout)
