"""`study report`"""

from typing import Annotated

import typer

from study.cli import Out


def command(
    study: Annotated[str | None, typer.Argument(help="A study that has run. Default: all in the folder.")] = None,
    out: Out = None,
) -> None:
    """Rebuild the tables, report and figures (SVG and PDF) from the store. Trains nothing."""
    from study.analysis.status import folders_of
    from study.folder import Output

    folders = folders_of(Output.at(out), study)

    from study.analysis.files import rebuild_results
    from study.console.display import new_console
    from study.console.tables import show_results

    console = new_console()
    for folder in folders:
        results = rebuild_results(folder)
        folder.publish()
        show_results(console, results)
        console.print(f"Report: {folder.path / 'report.html'}", soft_wrap=True)
    console.print(f"Index:  {folders[0].output.path / 'index.html'}", soft_wrap=True)
