"""`study audit`"""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from study.cli.app import AsJson
from study.errors import StudyError

if TYPE_CHECKING:
    from study.config.sections import StudySpec
    from study.data.dataset import Dataset

_EXAMPLES = 4


def command(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A folder of images, a label table or an .npz file.")],
    study: Annotated[
        str | None, typer.Option("--study", metavar="STUDY", help="Read the data as this study does.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set a key of `data`, such as columns.label.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a dataset for faults, duplicates, leaks and shortcuts. Exits 0 if it can be trained on."""
    from study.data.dataset import load_dataset
    from study.data.faults import FaultyData
    from study.store.filesystem import is_remote, local_copy

    if not path:
        raise StudyError("PATH must name a folder or file, and is empty.")
    whole = _spec(path, study, settings or [])
    spec = whole.data
    root = local_copy(path) if is_remote(path) else Path(path).expanduser()
    with tempfile.TemporaryDirectory() as cache:
        try:
            dataset = load_dataset(spec, root, (), Path(cache))
            report = _report(dataset) | _obstacle(dataset, whole)
        except FaultyData as refusal:
            try:
                report = _report(load_dataset(spec.model_copy(update={"skip_faults": True}), root, (), Path(cache)))
                report["findings"] = [finding for finding in report["findings"] if finding["kind"] != "skipped"]
            except StudyError:  # The faults leave too little to audit.
                report = {"name": refusal.name, "images": 0, "classes": {}, "groups": 0, "findings": []}
            advice = "Fix the faults, or leave them out with --set data.skip_faults=true."
            report |= {"trainable": False, "obstacle": advice, "faults": list(map(asdict, sorted(refusal.faults)))}
    print(json.dumps(report) if as_json else "\n".join(_lines(report)))
    raise typer.Exit(0 if report["trainable"] else 1)


def _spec(path: str, study: str | None, settings: list[str]) -> "StudySpec":
    from study.config.catalog import find_study
    from study.config.sections import StudySpec
    from study.config.study_file import override, parse_settings, read_spec

    spec = read_spec(find_study(study)) if study else StudySpec.model_validate({"data": path})
    overrides = {f"data.{key.removeprefix('data.')}": value for key, value in parse_settings(settings).items()}
    return override(spec, overrides, "--set")


def _obstacle(dataset: "Dataset", spec: "StudySpec") -> dict[str, Any]:
    """Why the study's split cannot be made, if so."""
    from study.data.splits import make_split

    try:
        make_split(dataset, spec.split, "grouped", spec.seed, 0)
    except StudyError as error:
        return {"trainable": False, "obstacle": str(error)}
    return {}


def _report(dataset: "Dataset") -> dict[str, Any]:
    summary, names = dataset.summary, dataset.cases["image"].to_numpy()
    files = {kind: names[rows].tolist() for kind, rows in dataset.flagged.items()}
    inferred = dataset.cases.iloc[dataset.flagged.get("inferred_patients", [])]
    return {
        "name": summary.name,
        "layout": dataset.layout,
        "trainable": True,
        "images": summary.images,
        "classes": summary.counts,
        "positive": None if summary.positive is None else summary.classes[summary.positive],
        "multilabel": summary.multilabel,
        "patients": dataset.cases["patient"].nunique(),
        "inferred_patients": dict(zip(inferred["image"], inferred["patient"], strict=True)),
        "groups": summary.groups,
        "official": dataset.cases["official"].value_counts().sort_index().to_dict(),
        "sources": dataset.cases["source"].value_counts().sort_index().to_dict(),
        "fingerprint": summary.fingerprint,
        "findings": [asdict(finding) | {"files": files.get(finding.kind, [])} for finding in summary.findings],
        "faults": [asdict(fault) for fault in dataset.faults],
    }


def _lines(report: dict[str, Any]) -> list[str]:
    layout = f" ({report['layout']})" if "layout" in report else ""
    lines = [f"{report['name']}{layout}: {report['images']:,} usable images in {report['groups']:,} groups"]
    for title, key in (("Classes", "classes"), ("Official split", "official"), ("Sources", "sources")):
        if report.get(key):
            lines.append(f"{title}: " + " · ".join(f"{name} {count:,}" for name, count in report[key].items()))
    if report.get("positive"):
        lines.append(f"Positive class: {report['positive']}")
    for finding in report["findings"]:
        lines.append(f"{finding['severity'].capitalize()}: {finding['message']}")
        patients = report["inferred_patients"] if finding["kind"] == "inferred_patients" else {}
        for file in finding["files"][:_EXAMPLES]:
            lines.append(f"    {file} (patient {patients[file]})" if patients else f"    {file}")
        if len(finding["files"]) > _EXAMPLES:
            lines.append(f"    and {len(finding['files']) - _EXAMPLES:,} more (--json lists them)")
    lines += ["Fault: {kind}: {where}: {cause}".format(**fault) for fault in report["faults"]]
    return [*lines, report.get("obstacle", "The data can be trained on.")]
