"""`study report`"""

from typing import Annotated

import typer

from study.cli.app import Out


def command(
    study: Annotated[str | None, typer.Argument(help="A study that has run. Default: all in the folder.")] = None,
    out: Out = None,
) -> None:
    """Rebuild the tables, report and figures (SVG and PDF) from the store. Trains nothing."""
    from study.runner.status import folders_of
    from study.store.output import Output

    folders = folders_of(Output.at(out), study)

    from study.report.console import show_results
    from study.report.write import index_path, rebuild_results
    from study.runner.display import new_console

    console = new_console()
    for folder in folders:
        results = rebuild_results(folder)
        if not folder.is_running():  # Its run will publish newer tables.
            folder.publish()
        show_results(console, results)
        console.print(f"Report: {folder.path / 'report.html'}", soft_wrap=True)
    if index := index_path(folders[0].output):
        console.print(f"Index:  {index}", soft_wrap=True)
