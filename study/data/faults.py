"""What is wrong with single files and rows. Faults name files, so they are shown on the console alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from study.errors import StudyError

_SHOWN = 200


@dataclass(frozen=True, order=True)
class Fault:
    """`where` is an image, or a row of a label file."""

    kind: Literal["missing file", "unreadable file", "bad row", "blank label", "unknown label", "conflicting rows"]
    where: str
    cause: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.where}: {self.cause}"


class FaultyData(StudyError):
    def __init__(self, name: str, faults: Sequence[Fault]) -> None:
        self.name, self.faults = name, faults
        lines = [f"  {fault}" for fault in sorted(faults)[:_SHOWN]]
        if len(faults) > _SHOWN:
            lines.append(f"  and {len(faults) - _SHOWN:,} more; `study audit` lists them all")
        advice = "Fix them, or leave them out with --set data.skip_faults=true, which the results record."
        super().__init__("\n".join([f"{name} has faults ({tally(faults)}):", *lines, advice]))

    def __reduce__(self) -> tuple:
        return type(self), (self.name, self.faults)


def tally(faults: Sequence[Fault]) -> str:
    return ", ".join(f"{kind}: {count:,}" for kind, count in sorted(Counter(fault.kind for fault in faults).items()))
