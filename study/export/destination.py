"""Moves a finished export into its folder, and leaves the user's other files there as they are."""

import filecmp
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from study.base.atomic import draft_of, sweep
from study.errors import StudyError
from study.export.manifest import MANIFEST, read_manifest


@contextmanager
def drafting(target: Path, overwrite: bool) -> Iterator[Path]:
    """An empty folder to export into. Its files go to `target` if the block succeeds."""
    if target.is_file() or (target.is_dir() and any(target.iterdir()) and not (target / MANIFEST).exists()):
        raise StudyError(f"--to must be a new or empty folder, or an exported model, and {target} is something else.")
    old = read_manifest(target, verify=False).files() if (target / MANIFEST).exists() else []
    sweep(target.parent)
    with draft_of(target) as draft:
        draft.mkdir()
        yield draft
        new = read_manifest(draft).files()
        if filecmp.cmpfiles(draft, target, new, shallow=False)[0] == new:
            return
        if old and not overwrite:
            raise StudyError(f"{target} holds another model; choose a new folder, or replace it with --overwrite.")
        # The manifest goes first and comes last, so no mixture of two models ever loads.
        for file in reversed(old):
            if (target / file).resolve().is_relative_to(target.resolve()):
                (target / file).unlink(missing_ok=True)
        for file in new:
            (target / file).parent.mkdir(parents=True, exist_ok=True)
            (draft / file).replace(target / file)
