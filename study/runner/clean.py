"""Deletes from the store whatever no study of the output folder refers to."""

import contextlib
import json
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from study.errors import StudyError
from study.plan.plan import Plan
from study.runner.earlier import delete_run
from study.search.journal import Journal
from study.store.cache import Cache
from study.store.entries import KINDS
from study.store.filesystem import Files
from study.store.locks import is_locked
from study.store.output import Output, StudyFolder
from study.store.result_files import EARLIER, PLAN, QUEUED, SEARCH_PLAN, earlier_runs

# Only files that are named as the store names them, should `--out` be a folder with other things in it.
_ENTRY = re.compile(r"([0-9a-f]{20}(?:-[0-9a-f]{12})?)\.np[yz]")


@dataclass(frozen=True)
class Unused:
    kind: str
    name: str
    size: int


def clean(
    output: Output,
    dry_run: bool,
    drop_earlier: bool = False,
    agreed: Collection[Unused] | None = None,
    on_wait: Callable[[], None] = lambda: None,
) -> list[Unused]:
    """What was deleted or, in a `dry_run`, would be. Given `agreed`, nothing else is deleted."""
    _require_idle(output)
    with output.unused(on_wait):
        folders = _folders(output)
        for folder in folders:
            folder.fetch()
        runs = [run for folder in folders for run in earlier_runs(folder.path)] if drop_earlier else []
        found = {Unused("earlier runs", str(run.relative_to(output.path)), _size(run)): run for run in runs}
        dropped = {entry: run for entry, run in found.items() if agreed is None or entry in agreed}
        entries = _unused_entries(output, set(_referred_to(output, folders, dropped.values(), drop_earlier)))
        entries = [(entry, files) for entry, files in entries if agreed is None or entry in agreed]
        unused = [*dropped, *(entry for entry, _ in entries)]
        # The cache holds patient ids and features of data that may no longer be in use. It is made again when needed.
        cache = Cache(output.store.pixel_cache).entries
        if entries and cache.exists():
            unused.append(Unused("cache", cache.name, _size(cache)))
        if dry_run:
            return unused

        for run in dropped.values():
            delete_run(run)
        for folder in folders if dropped else ():
            folder.publish()
        for entry, files in entries:
            files.delete(f"{entry.kind}/{entry.name}")
        if entries and cache.exists():
            shutil.rmtree(cache)
        output.store.sweep()
    return unused


def _require_idle(output: Output) -> None:
    folders = _folders(output)
    if not folders and not output.store.pixel_cache.exists() and not output.store.keys("splits"):
        raise StudyError(f"No study has run in {output.location}; give the --out of the run.")
    for folder in folders:
        if folder.is_running():
            raise StudyError(f"{folder.name} is running in {output.location}; clean once it has ended.")
    for lock in output.fit_locks.glob("*"):
        if is_locked(lock):
            raise StudyError(f"A Tuner is training in {output.location}; clean once it has ended.")


def _folders(output: Output) -> list[StudyFolder]:
    """A study that is starting has no plan yet, and nor has one that was killed between two plans."""
    begun = (path.parent.name for pattern in (".lock", EARLIER) for path in output.path.glob(f"*/{pattern}"))
    return [StudyFolder(output, name) for name in sorted({*output.studies(), *begun})]


def _unused_entries(output: Output, wanted: set[str]) -> list[tuple[Unused, Files]]:
    """Records come first, so that an interruption leaves no finished fit without its weights."""
    store = output.store
    places = [(store.files, kind) for kind in (*KINDS, "pixels")]
    if store.files.is_remote:
        places.append((Files(str(store.files.local)), "pixels"))
    return [
        (Unused(kind, name, size), files)
        for files, kind in places
        for name, size in files.sizes(kind).items()
        if (entry := _ENTRY.fullmatch(name)) and entry[1] not in wanted
    ]


def _referred_to(
    output: Output, folders: list[StudyFolder], dropped: Collection[Path], drop_earlier: bool
) -> Iterator[str]:
    for folder in folders:
        plans = [Plan.load(folder, name) for name in (PLAN, SEARCH_PLAN) if (folder.path / name).exists()]
        plans += (_earlier_plan(folder, run) for run in earlier_runs(folder.path) if run not in dropped)
        yield from (key for plan in plans for key in plan.needs)
        journal = Journal.load(folder)
        yield from (attempt.fit for attempt in journal.attempts + ([] if drop_earlier else journal.earlier))
    for file in (*output.tuned.glob("*.json"), *output.path.glob(f"*/{QUEUED}")):
        yield from json.loads(file.read_bytes())


def _earlier_plan(folder: StudyFolder, run: Path) -> Plan:
    with contextlib.suppress(StudyError):
        return Plan.load(folder, f"{EARLIER}/{run.name}/{PLAN}")
    raise StudyError(f"The plan in {run} cannot be read, so its fits are unknown; delete that folder, and clean again.")


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
