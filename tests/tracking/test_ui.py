"""`study ui` on a login node, in a real browser, while a job writes to the same folder."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import urllib.error
import urllib.request
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest
from mlflow import MlflowClient

from study.store.output import Output
from tests.execution.harness import Bench, is_alive, mlflow_runs, wait_for
from tests.support import cli, study_command
from tests.tracking.support import NOTE, add_model

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")]


@contextlib.contextmanager
def ui(out, env=None):
    """Gives its link and its processes. The port that it is given is taken."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = study_command("ui", "--out", out, "--port", taken.getsockname()[1])
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | (env or {})) as process:
            try:
                link = process.stdout.readline().strip()
                assert urlsplit(link).port > taken.getsockname()[1]
                family = psutil.Process(process.pid).children(recursive=True)
                yield link, family
            finally:
                process.kill()
    wait_for(lambda: not any(map(is_alive, family)), "the server to end")


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)


def test_only_the_printed_link_opens_the_runs_of_a_rebuilt_database(finished, tmp_path, browser):
    lost = shutil.ignore_patterns("mlflow*")
    out = shutil.copytree(finished.out, tmp_path / "my runs?%20", ignore=lost)
    with ui(out) as (link, family):
        listening = {c.laddr.ip for process in family for c in process.net_connections() if c.status == "LISTEN"}
        assert listening == {"127.0.0.1"}
        base, [token] = link.partition("/?")[0], parse_qs(urlsplit(link).query)["token"]
        page = browser.new_page()
        page.set_default_timeout(180_000)
        page.goto(link)
        page.locator(".ag-row").get_by_role("link", name="spots", exact=True).first.click()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("summary.csv").first.wait_for()
        assert page.goto(f"{base}/version").ok

        stranger = browser.new_page()
        for path in ("/", "/?token=wrong", "/?token=é", "/ajax-api/2.0/mlflow/experiments/search?max_results=9"):
            assert stranger.goto(base + path).status == 401
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(f"{base}/api/2.0/mlflow/experiments/create", b'{"name": "theirs"}')
        assert not [process for process in family if token in str(process.cmdline())]
    assert token not in (out / "mlflow-server.log").read_text()


def test_a_login_node_follows_a_job_and_keeps_what_it_adds_meanwhile(images, tmp_path, monkeypatch):
    bench = Bench(tmp_path, images, repeats=1)
    (bench.probe / "slow").touch()
    (tmp_path / "login").mkdir()
    login = dict.fromkeys(["TMPDIR", "XDG_CACHE_HOME"], str(tmp_path / "login"))
    with bench.started() as job:
        bench.during(job, bench.steps, "a step")
        assert json.loads(cli("status", "probed", "--out", bench.out, "--json", env=login).stdout)["state"] == "running"
        bench.during(job, (bench.folder / "mlflow.json").exists, "the mirror")
        with ui(bench.out, login) as (link, _):
            monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", *parse_qs(urlsplit(link).query)["token"])
            base = link.partition("/?")[0]

            def trial(epochs):
                runs = mlflow_runs(bench.folder, base)[1]
                return next((run for run in runs if run.data.metrics.get("curve/epoch", 0) > epochs), None)

            run, client = bench.during(job, lambda: trial(0), "a curve"), MlflowClient(base, base)
            add_model(client, run)
            bench.during(job, lambda: trial(run.data.metrics["curve/epoch"]), "the curve to grow")
            client.set_tag(run.info.run_id, NOTE, "looks good")
        (bench.probe / "slow").unlink()
        bench.ending(job)
    bench.assert_whole()
    uri = Output.at(bench.out).tracking_uri
    client = MlflowClient(uri, uri)
    assert client.get_run(run.info.run_id).data.tags[NOTE] == "looks good"
    assert client.get_model_version_by_alias("net", "best").run_id == run.info.run_id
    assert not list((tmp_path / "login").glob("medsweep-mlflow*"))
