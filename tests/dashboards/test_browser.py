"""The pages in headless Chromium: from disk with no network, and inside MLflow's artifact viewer."""

import json
import shutil
import socket
import subprocess

import pytest

from study.report.write import write_results
from study.tracking.mirror_client import mirroring
from tests.analysis.invented import ODD, TWO_METHODS, invent
from tests.support import ROOT, study_command

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.set_default_timeout(60_000)
    yield page
    page.close()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    results = invent(
        tmp_path_factory.mktemp("pages"),
        lambda cell, *_: 2 * cell.params["lr"] + 8 / cell.params["image_size"],
        name="odd & #1",
        description=ODD[0],
        data={"classes": ODD[:2]},
        grid={"arm": {name: {"lr": n / 10} for n, name in enumerate(ODD, 1)}, "image_size": [112, 16]},
        baseline={"arm": ODD[0]},
    )
    write_results(results.folder, results)
    return results.folder


def test_the_report_stands_alone_and_shows_names_as_text(page, folder):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.goto((folder.path / "report.html").as_uri())
    assert len(requests) == 1 and not errors
    assert page.title() == "odd & #1" and page.inner_text("h1") == ODD[0]
    assert page.locator("#pivot th").all_inner_texts() == ["image_size", *ODD]
    answer = json.loads((folder.path / "overview.json").read_bytes())["answer"]
    assert page.locator(".answer p").all_inner_texts() == answer
    assert page.locator("figure > svg").count() == len(list(folder.path.glob("figures/*.svg"))) >= 8


def test_no_text_is_cut_off_by_its_figure_or_the_window(page, folder):
    page.goto((folder.path / "report.html").as_uri())
    outside = """() => [...document.querySelectorAll("svg text")].filter((text) => {
        const [a, b] = [text, text.ownerSVGElement].map((element) => element.getBoundingClientRect());
        return a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
    }).map((text) => text.textContent)"""
    assert page.evaluate(outside) == []
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.parametrize(("heading", "column"), [("image_size", 2), ("accuracy", 5)])
def test_a_click_sorts_a_table_by_value(page, folder, heading, column):
    page.goto((folder.path / "report.html").as_uri())
    for descending in (False, True):
        page.locator("#summary").get_by_role("button", name=heading).first.click()
        texts = page.locator(f"#summary td:nth-child({column})").all_inner_texts()
        values = [float(text.split()[0]) for text in texts if text]  # The majority class has no image size.
        assert len(texts) == 11 and len(values) >= 10 and values == sorted(values, reverse=descending)


def test_the_index_leads_to_the_gallery_and_the_report(page, folder):
    page.goto((folder.output.path / "index.html").as_uri())
    page.get_by_role("link", name="gallery").click()
    page.wait_for_url("**/gallery.html")
    widths = page.evaluate("[...document.images].map((image) => image.naturalWidth)")
    assert set(widths) == {16} and "scans/secret-scan" in page.inner_text(".strip")
    page.get_by_role("link", name="report").click()
    expect(page.locator(".answer")).to_be_visible()


def test_the_link_of_study_ui_lands_on_the_runs_and_the_report_works_there(page, tmp_path):
    results = invent(tmp_path, repeats=2, **TWO_METHODS)
    with mirroring(results.folder, print, live=False):
        write_results(results.folder, results)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = study_command("ui", "spots", "--out", tmp_path, "--port", port)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as server:
        try:
            page.goto(next(word for line in server.stdout for word in line.split() if word.startswith("http://")))
            run = page.locator("a[href*='/runs/']", has_text="spots").first
            run.wait_for()
            page.screenshot(path=tmp_path / "runs.png")
            run.click()
            page.get_by_role("tab", name="Artifacts").click()
            page.get_by_text("report.html").first.click()
            report = page.frame_locator("iframe")
            report.locator(".answer").wait_for()
            page.screenshot(path=tmp_path / "report.png")
            report.locator("#summary").get_by_role("button", name="method").click()
            expect(report.locator("#summary td:first-child")).to_have_text(["auxcnn", "classifier", "majority class"])
            assert report.locator("figure > svg").count() >= 4
        finally:
            server.terminate()
