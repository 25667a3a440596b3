"""When `weights` names an exported model: which of the study's cases that model has already seen.

An export holds no ids, so the answer comes from its fit in the store.
"""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from study.data.dataset import Dataset
from study.data.splits.groups import Groups
from study.errors import StudyError
from study.plan.plan import Plan
from study.plan.rosters import Roster
from study.plan.weights import is_imagenet
from study.store.entries import Store
from study.store.npz import pack
from study.store.output import Output

# How much more than its arrays a fit's stored weights may take, in bytes.
_METADATA = 1024


@dataclass(frozen=True)
class ExportedStart:
    """`seen` has the study's rows that the model was trained or chosen on. Unless `is_checked`, there may be more."""

    seen: np.ndarray
    is_checked: bool

    def require_unseen(self, weights: str, groups: Groups, test: np.ndarray, repeat: int) -> None:
        if count := int(groups.shared(test, self.seen).sum()):
            raise StudyError(
                f"weights must not have seen the test set, and {weights!r} was trained or validated on the patients or "
                f"pictures of {count:,} of the {len(test):,} test images of repeat {repeat}; test on images that it "
                "has not seen, or put its data under `pretraining`, which leaves out this study's."
            )


def exported_start(file: Path, dataset: Dataset, output: Output) -> ExportedStart | None:
    """None if the file holds no exported model's weights."""
    if not _is_exported(file):
        return None
    store, ours = output.store, Roster.of(dataset)
    key, fingerprint = _named_fit(file, output) or (_fit_with_weights(file, store), None)
    seen = np.zeros(len(dataset.labels), bool)
    # The fit is followed back through its pretrainings, to the weights that the first of them started from.
    while key and (record := store.record(key)):
        fit = record.fit
        roster = ours if fingerprint == dataset.summary.fingerprint else Roster.load(store, fit["pixels"])
        split = store.read("splits", fit["split"])
        if roster is None or split is None:
            break
        seen |= ours.among(roster, np.concatenate([split.arrays["train"], split.arrays["val"]]))
        if not fit["awaits"]:
            is_public = fit["start"] is None or is_imagenet(fit["start"], fit["params"].get("backbone"))
            return ExportedStart(np.flatnonzero(seen), is_checked=is_public)
        key, fingerprint = fit["start"], None
    return ExportedStart(np.flatnonzero(seen), is_checked=False)


def _is_exported(file: Path) -> bool:
    """An export has a whole method's weights, where a timm state dict has the network's alone."""
    try:
        with safe_open(file, "numpy") as tensors:
            names = tensors.keys()
    except SafetensorError:  # Loading the weights will tell the user.
        return False
    return any(name.startswith("backbone.") for name in names)


def _named_fit(file: Path, output: Output) -> tuple[str, str] | None:
    """The key of the fit that model.json names, and its data's fingerprint, if its study still has that trial."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, StudyError):
        manifest = json.loads(file.with_name("model.json").read_bytes())
        named = [member["trial"] for member in manifest["members"] if file.stem == f"repeat-{member['repeat']}"]
        plan = Plan.load(output.existing(manifest["study"]))
        return next(((trial.fit, plan.data.fingerprint) for trial in plan.trials if trial.id in named), None)
    return None


def _fit_with_weights(file: Path, store: Store) -> str | None:
    """The key of a stored fit whose weights are the file's. Only those of the right size are read."""
    ours = load_file(file)
    least = pack({}, ours).nbytes
    fits = store.keys("records")
    for key, size in store.sizes("weights").items():
        if key in fits and 0 <= size - least <= _METADATA and (entry := store.read("weights", key)):
            theirs = entry.arrays
            if theirs.keys() == ours.keys() and all(np.array_equal(theirs[name], ours[name]) for name in ours):
                return key
    return None
