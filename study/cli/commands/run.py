"""`study run`"""

from typing import Annotated

import typer

from study.cli.app import AsJson, ClusterFile, Out, StudyName
from study.errors import StudyError


def command(
    context: typer.Context,
    study: StudyName,
    data: Annotated[
        str | None,
        typer.Option(
            metavar="PATH", help="The images, on a disk or in a bucket. Default: $STUDY_DATA/<name> or ./data/<name>."
        ),
    ] = None,
    out: Out = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Pin a value, set a field, or with commas replace an axis."),
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Run small, on synthetic phantoms.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be trained, and stop.")] = False,
    as_json: AsJson = False,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Train on this Ray cluster. Default: $RAY_ADDRESS, if set.")
    ] = None,
    cluster: ClusterFile = None,
    slurm: Annotated[
        bool, typer.Option("--slurm", help="Run as a Slurm job. Options that are not listed here go to sbatch.")
    ] = False,
) -> None:
    """Train the fits that a study lacks, log them to MLflow, and write its tables."""
    from study.config.catalog import find_study

    find_study(study)  # Ahead of the slow imports.
    if as_json and not dry_run:
        raise StudyError("--json goes with --dry-run.")
    if slurm and (cluster or address or dry_run):
        raise StudyError("--slurm starts a Ray of its own, so it cannot go with --cluster, --address or --dry-run.")
    values = {"--data": data, "--out": out, "--address": address}
    flags = {"--demo": demo, "--dry-run": dry_run, "--json": as_json}
    options = [f"{name}={value}" for name, value in values.items() if value is not None]
    options += [name for name in flags if flags[name]]
    if cluster is not None:
        from study.execution.ssh_client import submit

        raise typer.Exit(submit(cluster, study, settings or [], options))

    from study.api import Study
    from study.cli.dry_run import show_dry_run
    from study.config.study_file import parse_settings

    loaded = Study.load(study, data, out, parse_settings(settings or []), demo)
    if slurm:
        from study.execution.slurm.submit import Job, run_as_job
        from study.runner.prefetch import prefetch

        arguments = [study, *options, *(f"--set={setting}" for setting in settings or []), "--address=local"]
        job = Job(loaded.folder, loaded.file, arguments)
        raise typer.Exit(run_as_job(job, context.args, lambda: prefetch(loaded.planner())))
    if not dry_run:
        raise typer.Exit(0 if loaded.run(address=address).complete else 1)
    show_dry_run(loaded.prepare(), address, as_json)
