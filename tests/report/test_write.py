"""The result files, and the commands that read and rebuild them."""

import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from dashboards.content import Table
from study.analysis.results import collect_results
from study.report import formats
from study.report.console import show_results
from study.report.write import write_results
from study.runner.status import status_of
from tests.analysis.invented import ODD, TWO_METHODS, invent, planned, record
from tests.support import cli


def test_the_parquet_files_hold_the_frames(odd):
    for name in ("trials", "predictions", "splits", "summary", "comparisons", "evaluation"):
        pd.testing.assert_frame_equal(pd.read_parquet(odd.folder.path / f"{name}.parquet"), getattr(odd, name))


def test_names_stay_text_in_markdown(odd):
    page = MarkdownIt().enable("table").render((odd.folder.path / "pivot.md").read_text())
    assert [html.unescape(text) for text in re.findall(r"<th[^>]*>([^<]*)</th>", page)] == ["image_size", *ODD]


@pytest.mark.parametrize("text", ["# of nodules", "1. Does it help?", "- a", "+ b", "---", "-0.5", "0.5", "2) c"])
def test_a_description_stays_a_paragraph_in_markdown(text):
    assert MarkdownIt().render(formats.markdown_text(text)) == f"<p>{text}</p>\n"


def test_names_stay_text_in_csv(odd):
    safe = [name.replace("=1", "'=1") if name[0] == "=" else name for name in ODD]
    assert list(pd.read_csv(odd.folder.path / "summary.csv")["arm_%"].unique()) == safe
    assert list(pd.read_csv(odd.folder.path / "pivot.csv"))[1:-1] == safe
    assert pd.read_csv(odd.folder.path / "comparisons.csv")["difference"].min() < 0


def test_names_stay_text_on_the_console_and_in_figures(odd):
    console = Console(width=200, record=True)
    show_results(console, odd)
    printed = console.export_text()
    drawn = "".join(ElementTree.parse(odd.folder.path / "figures" / "heat_map.svg").getroot().itertext())
    assert all(name in printed and name in drawn for name in ODD)
    assert "p (Holm)" in printed and "FAILED =1+1" in printed and "The study is incomplete" in printed


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_latex_compiles(odd, tmp_path, packages):
    rows = [[chr(code) * 2, "-0.1"] for code in (*range(1, 1000), 0x2028, 0x1F600)]
    tables = [path.read_text() for path in odd.folder.path.glob("*.tex")]
    assert len(tables) == 9
    tables += [formats.latex(Table("long", "Long", ["a", "b"], rows)), formats.latex(Table("none", "None", ["a"], []))]
    body = "\\clearpage\n".join(tables)
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}{body}\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "a.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-2000:]
    assert "Float too large" not in process.stdout


def test_only_the_gallery_has_pixels_and_file_names(odd):
    shared = [
        path for kind in ("html", "csv", "md", "tex", "svg") for path in odd.folder.output.path.rglob(f"*.{kind}")
    ]
    private = {path.name for path in shared if re.search("secret-|data:image", path.read_text())}
    assert private == {"gallery.html"} and len(shared) > 25


def test_unchanged_results_are_not_written_again(tmp_path):
    folder, plan = planned(tmp_path, data={"positive": None, "named": False}, repeats=2)
    report, stale = folder.path / "report.html", folder.path / "failures.md"

    def write():
        write_results(folder, collect_results(folder, plan))
        return report.stat().st_ino, report.stat().st_mtime_ns

    record(folder, plan, lambda *_: "failed")
    assert write() == write()
    assert "No trial has finished" in report.read_text() and stale.exists()
    assert pd.read_parquet(folder.path / "comparisons.parquet").empty and (folder.path / "comparisons.tex").exists()
    (folder.path / "summary.csv").write_text("")
    write()
    assert len(pd.read_csv(folder.path / "summary.csv")) == 1
    record(folder, plan)
    write()
    assert "classifier reaches test accuracy" in report.read_text() and not stale.exists()


def test_multi_label_results_are_reported(tmp_path):
    data = {"classes": ("a", "b", "c"), "positive": None, "multilabel": True}
    results = invent(tmp_path, data=data, select="auc", **TWO_METHODS)
    write_results(results.folder, results)
    figures = {path.stem for path in (results.folder.path / "figures").iterdir()}
    assert "confusion" not in figures and {"roc", "differences"} <= figures
    assert results.trials["test_patient_auc"].notna().all()


@pytest.mark.slow
def test_report_rebuilds_a_half_finished_study_without_ray_or_mlflow(tmp_path):
    folder = invent(
        tmp_path, lambda cell, repeat, _: "pending" if repeat or cell.name == "auxcnn" else 2, **TWO_METHODS
    ).folder
    process = cli("report", "spots", "--out", tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert process.returncode == 0, process.stderr[-2000:]
    assert (folder.path / "figures" / "roc.pdf").read_bytes().startswith(b"%PDF")
    assert not re.search(r"\| +(ray|mlflow|statsmodels)$", process.stderr, re.MULTILINE)
    assert (
        "of 6 trials, 5 pending" in process.stdout
        and "1 of 6 trials finished" in (folder.path / "report.html").read_text()
    )


def test_status_tells_running_from_interrupted(tmp_path):
    outcomes = {("classifier", 0): 2, ("classifier", 1): "failed"}
    results = invent(tmp_path, lambda cell, repeat, _: outcomes.get((cell.name, repeat), "pending"), **TWO_METHODS)
    results.folder.output.store.update_progress(results.plan.trials[-1].fit, done=0.5)
    with results.folder.running(print):
        process = cli("status", "spots", "--out", tmp_path, "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    status = json.loads(process.stdout)
    assert status["state"] == "running" and not re.search(r"\| +torch$", process.stderr, re.MULTILINE)
    assert status["trials"] == {"finished": 1, "running": 1, "interrupted": 0, "failed": 1, "pending": 3}
    text = "\n".join(status_of(results.folder).lines())
    assert "interrupted auxcnn · repeat 2: 50%" in text and "Diverged" in text and "No run is going on" in text


@pytest.mark.parametrize("command", ["status", "report"])
def test_a_wrong_study_gets_one_sentence(odd, command):
    process = cli(command, "od", "--out", odd.folder.output.path)
    assert process.returncode == 2 and process.stderr.endswith("did you mean 'odd & #1'?\n")
