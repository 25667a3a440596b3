"""Deletes from the store whatever no study of the output folder refers to."""

import json
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from study.errors import StudyError
from study.plan.plan import Plan
from study.search.journal import Journal
from study.store.cache import Cache
from study.store.entries import KINDS
from study.store.filesystem import Files
from study.store.output import SEARCH_PLAN, Output, StudyFolder, is_locked

# Only files that are named as the store names them, should `--out` be a folder with other things in it.
_ENTRY = re.compile(r"([0-9a-f]{20}(?:-[0-9a-f]{12})?)\.np[yz]")


@dataclass(frozen=True)
class Unused:
    kind: str
    name: str
    size: int


def clean(output: Output, dry_run: bool) -> list[Unused]:
    """Records go first, so that an interruption leaves no finished fit without its weights."""
    store = output.store
    wanted = set(_referred_to(output))
    places: list[tuple[Files, tuple[str, ...]]] = [(store.files, (*KINDS, "pixels"))]
    if store.files.is_remote:
        places.append((Files(str(store.files.local)), ("pixels",)))
    unused = []
    for files, kinds in places:
        for kind in kinds:
            for name, size in files.sizes(kind).items():
                if (entry := _ENTRY.fullmatch(name)) and entry[1] not in wanted:
                    unused.append(Unused(kind, name, size))
                    if not dry_run:
                        files.delete(f"{kind}/{name}")
    # The cache holds patient ids and features of data that may no longer be in use. It is made again when needed.
    cache = Cache(store.pixel_cache).entries
    if unused and cache.exists():
        unused.append(Unused("cache", cache.name, sum(file.stat().st_size for file in cache.iterdir())))
        if not dry_run:
            shutil.rmtree(cache)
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
    for lock in output.fit_locks.glob("*"):
        if is_locked(lock):
            raise StudyError(f"A Tuner is training in {output.location}; clean once it has ended.")
    for folder in map(output.existing, output.studies()):
        plans = [Plan.load(folder)]
        if folder.is_searching:
            plans.append(Plan.load(folder, SEARCH_PLAN))
        yield from (key for plan in plans for fit in plan.fits.values() for key in fit.needs)
        yield from (attempt.fit for attempt in Journal.load(folder).attempts)
    for file in output.tuned.glob("*.json"):
        yield from json.loads(file.read_bytes())
