"""`study clean`"""

import functools
import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from study.cli.app import Out
from study.errors import StudyError

if TYPE_CHECKING:
    from study.runner.clean import Unused


def command(
    out: Out = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be freed, and stop.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Delete without asking.")] = False,
    drop_earlier: Annotated[
        bool, typer.Option("--drop-earlier", help="Also delete each study's earlier runs, and their fits.")
    ] = False,
) -> None:
    """Delete the fits and pixels that no run of any study refers to. Shows them first, and asks."""
    from study.runner.clean import clean
    from study.store.output import Output

    output = Output.at(out)
    on_wait = functools.cache(lambda: print(f"Waiting for a run that is starting in {output.location}.", flush=True))
    unused = clean(output, True, drop_earlier, on_wait=on_wait)
    print(f"Would free {_describe(unused)}." if unused else "Nothing is unused.")
    for entry in unused:
        if entry.kind == "earlier runs":
            print(f"  {entry.name}")
    if dry_run:
        return
    if unused and not yes:
        if not sys.stdin.isatty():
            raise StudyError("Nothing was deleted, since there is no terminal to ask on; add --yes.")
        typer.confirm("Delete them?", abort=True)
    # With nothing unused, this still sweeps what killed runs left.
    if deleted := clean(output, False, drop_earlier, unused, on_wait):
        print(f"Freed {_describe(deleted)}.")


def _describe(entries: "list[Unused]") -> str:
    from rich.filesize import decimal

    kinds = ", ".join(f"{kind} {count}" for kind, count in Counter(entry.kind for entry in entries).items())
    return f"{decimal(sum(entry.size for entry in entries))} ({kinds})"
