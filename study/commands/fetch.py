"""`study fetch`"""

import os
from pathlib import Path
from typing import Annotated

import typer


def command(
    name: Annotated[str | None, typer.Argument(metavar="[DATASET]", help="Without one, lists them all.")] = None,
    to: Annotated[
        str | None, typer.Option(metavar="DIR", help="The data root. Default: $STUDY_DATA, or ./data.")
    ] = None,
) -> None:
    """Download a public dataset, or say where to get it."""
    from study.data.fetch import BY_HAND, DOWNLOADS, fetch

    if name is None:
        for known, download in DOWNLOADS.items():
            print(f"{known:16}{download.credit}")
        for known, (place, _) in BY_HAND.items():
            print(f"{known:16}by hand, from {place}")
        return
    place = fetch(name, Path(to or os.environ.get("STUDY_DATA") or "data").expanduser())
    print(f"{name} is at {place}. Cite {DOWNLOADS[name].credit}.")
