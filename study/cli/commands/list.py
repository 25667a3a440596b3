"""`study list`"""

import json
import sys
from typing import Annotated

import typer

from study.cli.app import AsJson


def command(
    method: Annotated[
        str | None, typer.Argument(help="One method to show in full: a name, or module:Class in this folder.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the shipped studies, and the methods with their parameters and defaults."""
    from study.cli.listing import describe_methods, describe_studies, show_listing, show_method
    from trainables.registry import METHODS

    sys.path.append("")
    methods = describe_methods([method] if method else METHODS)
    if as_json:
        print(json.dumps({"methods": methods} | ({} if method else {"studies": describe_studies()}), indent=2))
    elif method:
        show_method(method, methods[method])
    else:
        show_listing(describe_studies(), methods)
