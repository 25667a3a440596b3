"""One training, described well enough for any node to do it."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Fit:
    """`key` is `<recipe>-<code>`: what is trained, and the code that trains it.

    `task` holds the fields of `trainables.Task`. `pixels`, `split` and `start` are keys in the store; `start`
    names starting weights, which are another fit's if `awaits` is set. `work` is a rough cost.
    """

    key: str
    name: str
    method: str
    params: dict[str, Any]
    task: dict[str, Any]
    pixels: str
    split: str
    seed: int
    select: str
    start: str | None
    awaits: bool
    code: str
    steps: int
    work: float
    workers: int = 1

    @property
    def needs(self) -> list[str]:
        """The keys in the store of the fit and of all that it is made from."""
        return [self.key, self.pixels, self.split, *filter(None, [self.start])]


def recipe_of(key: str) -> str:
    return key.partition("-")[0]
