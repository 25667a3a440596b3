"""Finds the fits that have a record, but whose weights are missing or damaged."""

from study.plan.planned import PlannedStudy
from study.store.records import Record
from study.store.watcher import FitState, Watcher

# About a second of reading. Beyond it, and in a bucket, weights are checked when they are used.
_MOST_BYTES_READ = 500_000_000


def discount_lost_fits(planned: PlannedStudy, watcher: Watcher) -> list[str]:
    """Make these fits pending in `watcher`, and return their keys. Their records stay in the store."""
    store = planned.folder.output.store
    records = {key: state.progress for key, state in watcher.states.items() if isinstance(state.progress, Record)}
    left = 0 if store.files.is_remote else _MOST_BYTES_READ
    for key, record in records.items():
        if record.weights_bytes <= left:
            left -= record.weights_bytes
            store.read("weights", key)  # This deletes them if they are damaged.
    sizes = store.sizes("weights")
    lost = [key for key, record in records.items() if record.weights_bytes != sizes.get(key)]
    watcher.states |= dict.fromkeys(lost, FitState())
    return lost
