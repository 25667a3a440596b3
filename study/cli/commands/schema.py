"""`study schema`"""

import json
import sys
from typing import Annotated

import typer


def command(
    methods: Annotated[
        list[str] | None, typer.Argument(metavar="[MODULE:CLASS]...", help="Your own methods, in this folder.")
    ] = None,
) -> None:
    """Print the JSON Schema of study files, which gives completion in editors."""
    from study.config.schema import study_schema
    from trainables.registry import METHODS

    sys.path.append("")
    print(json.dumps(study_schema([*METHODS, *(methods or [])]), indent=2))
