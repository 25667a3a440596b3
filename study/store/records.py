"""What the store knows about a fit: its progress, its checkpoint and, once it has finished, its record."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

from study.store.npz import Arrays, Entry
from trainables.prefixes import under_prefix, with_prefix

NOTES_PREFIX = "notes/"


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far a fit has come.

    Attributes:
        history: A row per validation round, with `epoch`, `step`, `loss_<name>` and `val_<metric>`.
        done: The share of the steps that have been taken.
        began: When training began, in seconds since 1970; None if it has not.
        seconds: The training time so far, over all attempts.
        resumed_at: The step at which the latest attempt began.
        saved_at: The step of the latest checkpoint.
        runtime: The fields of `trainables.engine.runtime.Runtime`.
        provenance: The hardware, and the libraries' versions.
        error: Why the fit has failed.
        setback: Why its process had to end. The fit is then tried again.
        out_of_memory: Whether that setback was a lack of memory.
    """

    history: list[dict[str, float]] = field(default_factory=list)
    done: float = 0.0
    began: float | None = None
    seconds: float = 0.0
    resumed_at: int = 0
    saved_at: int = 0
    runtime: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    setback: str | None = None
    out_of_memory: bool = False

    @classmethod
    def from_entry(cls, entry: Entry) -> Self:
        known = {own.name: entry.metadata[own.name] for own in fields(cls) if own.name in entry.metadata}
        return cls(**known, **cls._fields_from(entry.arrays))

    def to_entry(self) -> Entry:
        """The fields that hold arrays are those that are left out of comparisons."""
        metadata = {own.name: getattr(self, own.name) for own in fields(self) if own.compare}
        return Entry(metadata, self._arrays())

    @staticmethod
    def _fields_from(arrays: Arrays) -> dict[str, Any]:
        return {}

    def _arrays(self) -> Arrays:
        return {}


@dataclass(frozen=True, kw_only=True)
class Checkpoint(Progress):
    """`position` and `arrays` are what `trainables.engine.loop.Run.restore` takes."""

    position: dict[str, Any]
    arrays: Arrays = field(default_factory=dict, compare=False, repr=False)

    @staticmethod
    def _fields_from(arrays: Arrays) -> dict[str, Any]:
        return {"arrays": arrays}

    def _arrays(self) -> Arrays:
        return self.arrays


@dataclass(frozen=True, kw_only=True)
class Record(Progress):
    """A finished fit.

    Attributes:
        fit: The fields of its `Fit`.
        epoch: The epoch that validation chose.
        parameters: The number of weights that scoring uses.
        score_seconds: The time to score one case.
        stamp: A hash that the fit's stored weights carry too. It shows that both come from the same attempt.
        weights_bytes: The size of the stored weights.
        outputs: The results of `Method.score` for `val` and `test`.
        notes: The result of `Method.notes`.
    """

    fit: dict[str, Any] = field(default_factory=dict)
    epoch: int = 0
    parameters: int = 0
    score_seconds: float = 0.0
    stamp: str = ""
    weights_bytes: int = 0
    outputs: Arrays = field(default_factory=dict, compare=False, repr=False)
    notes: Arrays = field(default_factory=dict, compare=False, repr=False)

    @staticmethod
    def _fields_from(arrays: Arrays) -> dict[str, Any]:
        outputs = {name: value for name, value in arrays.items() if not name.startswith(NOTES_PREFIX)}
        return {"outputs": outputs, "notes": under_prefix(NOTES_PREFIX, arrays)}

    def _arrays(self) -> Arrays:
        return self.outputs | with_prefix(NOTES_PREFIX, self.notes)
