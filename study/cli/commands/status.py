"""`study status`"""

import dataclasses
import json
from typing import Annotated

import typer

from study.cli.app import AsJson, Out


def command(
    study: Annotated[str | None, typer.Argument(help="A study that has started. Default: all in the folder.")] = None,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Show how far a study has come, from any terminal."""
    from study.runner.status import folders_of, status_of
    from study.store.output import Output

    statuses = [status_of(folder) for folder in folders_of(Output.at(out), study)]
    if as_json:
        found = [dataclasses.asdict(status) for status in statuses]
        print(json.dumps(found[0] if study else found))
    else:
        print("\n\n".join("\n".join(status.lines()) for status in statuses))
