"""`study clean`"""

from collections import Counter
from typing import Annotated

import typer

from study.cli.app import Out


def command(
    out: Out = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be freed, and stop.")] = False,
) -> None:
    """Delete the fits and pixels that no study's latest run refers to."""
    from rich.filesize import decimal

    from study.runner.clean import clean
    from study.store.output import Output

    unused = clean(Output.at(out), dry_run)
    kinds = ", ".join(f"{kind} {count}" for kind, count in Counter(entry.kind for entry in unused).items())
    freed = decimal(sum(entry.size for entry in unused))
    print(f"{'Would free' if dry_run else 'Freed'} {freed} ({kinds})." if unused else "Nothing is unused.")
