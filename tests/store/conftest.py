import logging
import os

import pytest

from study.runner import run, search_phase, session
from tests.store.local_runs import LocalDriver, no_figures, no_mirror


@pytest.fixture(scope="module")
def s3_server():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def bucket(s3_server, tmp_path, monkeypatch):
    import boto3

    variables = {"AWS_ENDPOINT_URL": s3_server, "AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
    variables |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "XDG_CACHE_HOME": tmp_path / "head"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    return boto3.resource("s3").create_bucket(Bucket=f"b{os.urandom(4).hex()}")


@pytest.fixture(params=["disk", "s3"])
def out(request, tmp_path):
    return f"s3://{request.getfixturevalue('bucket').name}/runs" if request.param == "s3" else str(tmp_path / "runs")


@pytest.fixture
def quick(monkeypatch):
    """`Study.run` as it is, but for the seconds that Ray, MLflow and the figures take."""
    monkeypatch.setattr(session, "start_driver", LocalDriver.start)
    monkeypatch.setattr(run, "mirroring", no_mirror)
    monkeypatch.setattr(search_phase, "mirroring", no_mirror)
    monkeypatch.setattr("dashboards.figures.draw", no_figures)
