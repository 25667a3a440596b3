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
    from study.errors import StudyError
    from study.store.filesystem import is_remote

    if name is None:
        for known, download in DOWNLOADS.items():
            print(f"{known:16}{download.credit}")
        for known, (place, _) in BY_HAND.items():
            print(f"{known:16}by hand, from {place}")
        return
    if is_remote(root := to or os.environ.get("STUDY_DATA") or "data"):
        raise StudyError(f"A dataset must be fetched to a folder on this machine, not {root!r}; name one with --to.")
    print(f"{name} is at {fetch(name, Path(root).expanduser())}. Cite {DOWNLOADS[name].credit}.")
