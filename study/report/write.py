"""Writes a study's result files, unless they already show what the store holds."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter

import dashboards
from dashboards.content import Overview, Report
from study import analysis
from study.analysis.prediction_table import write_predictions
from study.analysis.results import Results, collect_results
from study.base.atomic import replacing, write_text
from study.base.hashing import digest, file_digest
from study.plan.plan import Plan
from study.report import formats
from study.store.output import StudyFolder
from trainables import metrics

_STAMP = ".written.json"
_INPUTS = ("images", "splits", "search", "search_importances")


def write_results(folder: StudyFolder, results: Results) -> None:
    """Every table, the report with its figures as SVG, the gallery, and the output folder's index."""
    with _lock(folder):
        stamp = _read_stamp(folder)
        is_whole = all(_size(folder.path / name) == size for name, size in stamp["files"].items())
        is_whole = is_whole and (folder.output.path / "index.html").exists()
        if not (is_whole and stamp["of"] == _state(results) and (folder.path / "trials.parquet").exists()):
            _write_all(folder, results, ("svg",))


def rebuild_results(folder: StudyFolder) -> Results:
    """The same from the store as it is now, changed or not, and with each figure as a PDF too."""
    # The lock covers the reading too, or a run that ends meanwhile would have its files replaced by older ones.
    with _lock(folder):
        results = collect_results(folder, Plan.load(folder))
        _write_all(folder, results, ("svg", "pdf"))
    return results


def write_trials(folder: StudyFolder, results: Results) -> None:
    with replacing(folder.path / "trials.parquet") as draft:
        results.trials.to_parquet(draft, index=False)


def _write_all(folder: StudyFolder, results: Results, figure_formats: tuple[str, ...]) -> None:
    from dashboards.pages import draw_gallery, draw_index, draw_report
    from study.report.contents import build_report
    from study.report.gallery import gallery_sections

    earlier = _read_stamp(folder)["files"]
    written = ["predictions.parquet"]
    write_text(folder.path / _STAMP, json.dumps({"of": None, "files": earlier}))

    def write(name: str, content: str | bytes) -> None:
        with replacing(folder.path / name) as temporary:
            temporary.write_bytes(content.encode() if isinstance(content, str) else content)
        written.append(name)

    write_trials(folder, results)
    # Arrow writes without the interpreter's lock, so the bootstrap goes on meanwhile.
    with replacing(folder.path / "predictions.parquet") as temporary, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write_predictions, temporary, results)
        frames = {"summary": results.summary, "comparisons": results.comparisons}
        writing.result()
    for name, frame in frames.items():
        write(f"{name}.parquet", frame.to_parquet(index=False))
    report = build_report(results)
    for table in report.tables:
        write(
            f"{table.name}.csv", formats.csv(frames[table.name]) if table.name in frames else formats.table_csv(table)
        )
        write(f"{table.name}.md", formats.markdown(table))
        write(f"{table.name}.tex", formats.latex(table))
    write("report.json", TypeAdapter(Report).dump_json(report))
    write("overview.json", TypeAdapter(Overview).dump_json(report.overview))
    for name, content in draw_report(folder.path, figure_formats).items():
        write(name, content)
    write("gallery.html", draw_gallery(report.overview, gallery_sections(results)))
    write_text(folder.output.path / "index.html", draw_index(folder.output.path).decode())

    for name in set(earlier) - set(written):  # A table or figure of ours that no longer applies.
        (folder.path / name).unlink(missing_ok=True)
    sizes = {name: _size(folder.path / name) for name in written}
    write_text(folder.path / _STAMP, json.dumps({"of": _state(results), "files": sizes}))


def _state(results: Results) -> str:
    """Changes with the plan, the trials' outcomes, the other inputs, or the code that turns them into files."""
    packages = [Path(file).parent for file in (__file__, analysis.__file__, dashboards.__file__)]
    sources = sorted(path for package in packages for path in package.rglob("*.*") if path.suffix != ".pyc")
    inputs = (results.folder.path / f"{name}.parquet" for name in _INPUTS)
    outcomes = [(r.status, r.record.began if r.record else r.error) for r in results.by_trial.values()]
    files = [file_digest(path) for path in (*sources, Path(metrics.__file__), *inputs) if path.is_file()]
    return digest(results.plan.model_dump_json(), outcomes, files)


def _read_stamp(folder: StudyFolder) -> dict:
    """`of` is the state that the files were written from, and `files` has their sizes by name."""
    try:
        return json.loads((folder.path / _STAMP).read_bytes())
    except (FileNotFoundError, ValueError):
        return {"of": None, "files": {}}


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.exists() else None


def _lock(folder: StudyFolder) -> FileLock:
    return FileLock(folder.path / ".report.lock")
