"""Writes a study's result files, unless they already show what the store holds."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from filelock import FileLock
from pydantic import TypeAdapter

import dashboards
from dashboards.content import Overview, Report
from study import analysis
from study.analysis.prediction_table import write_predictions
from study.analysis.results import Results, collect_results
from study.base.atomic import draft_of, replacing, write_text
from study.base.hashing import digest, file_digest
from study.errors import StudyError
from study.plan.plan import Plan
from study.report import formats
from study.store.output import Output, StudyFolder
from study.store.result_files import PLAN_TABLES, SEARCH_TABLES, TRIALS, Written, withdraw_results
from trainables import metrics


def write_results(folder: StudyFolder, results: Results) -> None:
    """Every table, the report with its figures as SVG, the gallery, and the output folder's index."""
    with results_lock(folder):
        written = Written.load(folder.path)
        is_whole = all(_size(folder.path / name) == size for name, size in written.files.items())
        if not (is_whole and written.of == _state(results) and (folder.path / TRIALS).exists()):
            _write_all(folder, results, ("svg",))
    write_index(folder.output)


def rebuild_results(folder: StudyFolder) -> Results:
    """The same from the store as it is now, changed or not, and with each figure as a PDF too."""
    # The lock covers the reading too, or a run that ends meanwhile would have its files replaced by older ones.
    with results_lock(folder):
        results = collect_results(folder, Plan.load(folder))
        _require_nothing_lost(results)
        _write_all(folder, results, ("svg", "pdf"))
    write_index(folder.output)
    return results


def write_trials(folder: StudyFolder, results: Results) -> None:
    with replacing(folder.path / TRIALS) as draft:
        results.trials.to_parquet(draft, index=False)


def write_index(output: Output) -> None:
    from dashboards.pages import draw_index

    if path := index_path(output):
        write_text(path, draw_index(output.path).decode())


def index_path(output: Output) -> Path | None:
    """index.html, or another name if the user has a page of that name."""
    from dashboards.pages import is_index

    paths = (output.path / name for name in ("index.html", "studies.html"))
    return next((path for path in paths if not path.exists() or is_index(path)), None)


def results_lock(folder: StudyFolder) -> FileLock:
    return FileLock(folder.path / ".report.lock")


def _require_nothing_lost(results: Results) -> None:
    folder = results.folder
    try:
        shown = pd.read_parquet(folder.path / TRIALS, columns=["trial", "status"])
        finished = set(shown["trial"][shown["status"] == "finished"])
    except (OSError, ValueError):  # Then only a store with no finished trial at all tells of a loss.
        has_tables = (folder.path / "summary.parquet").exists() and not folder.output.store.keys("records")
        finished = set(results.by_trial) if has_tables else set()
    if lost := sum(trial in finished and result.status != "finished" for trial, result in results.by_trial.items()):
        raise StudyError(
            f"{lost} of the trials in the tables of {folder.name} are missing from {folder.output.store.location}, so "
            "the tables are left as they are; put the store back, or run the study again."
        )


def _write_all(folder: StudyFolder, results: Results, figure_formats: tuple[str, ...]) -> None:
    """The old files all go before the first new one arrives, so that an interruption leaves no mix of the two."""
    with draft_of(folder.path / "results") as draft:
        draft.mkdir()
        _write_files(draft, results, figure_formats)
        sizes = {path.relative_to(draft).as_posix(): _size(path) for path in draft.rglob("*") if path.is_file()}
        withdraw_results(folder.path)
        Written(None, sizes).save(folder.path)
        for name in sizes:
            (folder.path / name).parent.mkdir(exist_ok=True)
            (draft / name).replace(folder.path / name)
    del sizes[TRIALS]  # It changes again once MLflow has given its ids.
    Written(_state(results), sizes).save(folder.path)


def _write_files(target: Path, results: Results, figure_formats: tuple[str, ...]) -> None:
    from dashboards.pages import draw_gallery, draw_report
    from study.report.contents import build_report
    from study.report.gallery import gallery_sections

    def write(name: str, content: str | bytes) -> None:
        (target / name).parent.mkdir(exist_ok=True)
        (target / name).write_bytes(content.encode() if isinstance(content, str) else content)

    write(TRIALS, results.trials.to_parquet(index=False))
    # Arrow writes without the interpreter's lock, so the statistics go on meanwhile.
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write_predictions, target / "predictions.parquet", results)
        frames = {"summary": results.summary, "comparisons": results.comparisons, "evaluation": results.evaluation}
        writing.result()
    for name, frame in frames.items():
        write(f"{name}.parquet", frame.to_parquet(index=False))
        write(f"{name}.csv", formats.csv(frame))
    report = build_report(results)
    for table in report.tables:
        if table.name not in frames:
            write(f"{table.name}.csv", formats.table_csv(table))
        write(f"{table.name}.md", formats.markdown(table))
        write(f"{table.name}.tex", formats.latex(table))
    if report.methods:
        write("methods.md", formats.markdown_text(report.methods) + "\n")
        write("methods.tex", formats.latex_text(report.methods) + "\n")
    write("report.json", TypeAdapter(Report).dump_json(report))
    write("overview.json", TypeAdapter(Overview).dump_json(report.overview))
    for name, content in draw_report(target, figure_formats).items():
        write(name, content)
    write("gallery.html", draw_gallery(report.overview, gallery_sections(results)))


def _state(results: Results) -> str:
    """Changes with the plan, the trials' outcomes, the other inputs, or the code that turns them into files."""
    packages = [Path(file).parent for file in (__file__, analysis.__file__, dashboards.__file__)]
    sources = sorted(path for package in packages for path in package.rglob("*.*") if path.suffix != ".pyc")
    inputs = (results.folder.path / name for name in (*PLAN_TABLES, *SEARCH_TABLES))
    outcomes = [
        (r.status, r.record.began if r.record else r.error, list(r.external), r.external_errors)
        for r in results.by_trial.values()
    ]
    files = [file_digest(path) for path in (*sources, Path(metrics.__file__), *inputs) if path.is_file()]
    return digest(results.plan.model_dump_json(), outcomes, files)


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.exists() else None
