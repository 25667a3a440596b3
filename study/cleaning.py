"""Finds what no study of an output folder refers to."""

import json
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from study.data.cache import Cache
from study.errors import StudyError
from study.folder import SEARCH_PLAN, Output, StudyFolder, is_locked
from study.search.journal import Journal
from study.store import KINDS, Disk

# Only files that are named as the store names them, should `--out` be a folder with other things in it.
_ENTRY = re.compile(r"([0-9a-f]{20}(?:-[0-9a-f]{12})?)\.np[yz]")


@dataclass(frozen=True)
class Unused:
    kind: str
    name: str
    size: int


def clean(output: Output, dry_run: bool) -> list[Unused]:
    """Records go first, so that an interruption leaves no finished fit without its weights."""
    store, wanted = output.store, set(_referred_to(output))
    unused = []
    for files, kinds in [(store.files, (*KINDS, "pixels")), (Disk(store.pixel_cache.parent), ("pixels",))]:
        for kind in kinds:
            for name, size in files.sizes(kind).items():
                if (entry := _ENTRY.fullmatch(name)) and entry[1] not in wanted:
                    unused.append(Unused(kind, name, size))
                    if not dry_run:
                        files.delete(f"{kind}/{name}")
        if not store.is_remote:  # The store is its own working copy.
            break
    # They hold patient ids and features of data that may no longer be used, and are made again when needed.
    notes = Cache(store.pixel_cache).notes
    if unused and notes.exists():
        unused.append(Unused("notes", notes.name, sum(file.stat().st_size for file in notes.iterdir())))
        if not dry_run:
            shutil.rmtree(notes)
    if not dry_run:
        store.sweep()
    return unused


def _referred_to(output: Output) -> Iterator[str]:
    names = {*output.studies(), *(lock.parent.name for lock in output.path.glob("*/.lock"))}
    if not names and not output.store.keys("splits"):
        raise StudyError(f"No study has run in {output.location}; give the --out of the run.")
    for name in names:
        if StudyFolder(output, name).is_running():
            raise StudyError(f"{name} is running in {output.location}; clean once it has ended.")
    for lock in output.path.glob(".locks/*"):
        if is_locked(lock):
            raise StudyError(f"A Tuner is training in {output.location}; clean once it has ended.")
    for folder in map(output.existing, output.studies()):
        plans = [folder.load_plan(), *([folder.load_plan(SEARCH_PLAN)] if folder.is_searching else [])]
        yield from (key for plan in plans for fit in plan.fits.values() for key in fit.needs)
        yield from (attempt.fit for attempt in Journal.load(folder).attempts)
    for file in output.tuned.glob("*.json"):
        yield from json.loads(file.read_bytes())
