"""`study export`"""

from pathlib import Path
from typing import Annotated

import typer

from study.cli.app import Out, StudyName


def command(
    study: StudyName,
    to: Annotated[Path, typer.Option(metavar="MODEL", help="The folder to write.")],
    out: Out = None,
    cell: Annotated[
        str | None,
        typer.Option(metavar="AXIS=VALUE,...", help="The cell, or its id. Default: the best on validation."),
    ] = None,
    repeat: Annotated[
        int | None, typer.Option(help="The repeat or fold to take. Default: the first, with all its folds.")
    ] = None,
    ensemble: Annotated[bool, typer.Option("--ensemble", help="Take every repeat.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace another model in that folder.")] = False,
    log: Annotated[bool, typer.Option("--log", help="Also log the model to the study's MLflow.")] = False,
    register: Annotated[
        str | None, typer.Option(metavar="NAME", help="Log it, and register it in MLflow under this name.")
    ] = None,
) -> None:
    """Write a study's winner as a self-contained model, with its model card."""
    from study.store.output import Output

    folder = Output.at(out).existing(study)  # Ahead of the slow imports.

    from study.analysis.caveats import caveats
    from study.analysis.results import collect_results
    from study.export.manifest import CARD
    from study.export.writer import export_model
    from study.plan.plan import Plan

    results = collect_results(folder, Plan.load(folder))
    manifest = export_model(results, to, cell, repeat, ensemble, overwrite)
    repeats = ", ".join(str(member.repeat) for member in manifest.members)
    why = "" if cell else f", the best on validation {results.plan.spec.select},"
    unit = ("fold" if results.plan.spec.split.folds else "repeat") + "s" * (len(manifest.members) > 1)
    print(f"Exported {manifest.cell} ({unit} {repeats}){why} to {to}. Read {to / CARD} before use.")
    chosen = results.by_trial[manifest.members[0].trial].trial.cell
    for caveat in caveats(results.plan, [results.plan.cells[chosen]]):
        print(caveat)
    if not cell and any(result.status in ("pending", "failed") for result in results.by_trial.values()):
        print("The study is not finished, so the choice was among the trials that are.")
    if log or register is not None:
        from study.tracking.pyfunc_logging import log_model

        print(f"In MLflow: {log_model(folder, to, register)}")
