"""One training run, described fully enough for any node to do it."""

from dataclasses import dataclass
from typing import Any

from study.store.entries import Store
from trainables.engine.cases import CasePixels, one_image_each


@dataclass(frozen=True)
class Fit:
    """One training run.

    Attributes:
        key: `<recipe>-<code>`: a hash of what is trained, and one of the code that trains it.
        method: The method, as `module:Class`.
        params: The parameters that affect training.
        task: The fields of `trainables.Task`.
        pixels, split: Keys in the store.
        select: The validation metric that picks the epoch.
        start: The key of its pretrained weights, if any.
        awaits: Whether those weights come from another fit, which must finish first.
        code: The hash of the training code, which the worker checks.
        work: A rough cost, in billions of multiply-adds.
        workers: The number of processes that share it.
        explains: Whether it ends with saliency maps of its worst mistakes, for the gallery.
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
    explains: bool = False

    @property
    def needs(self) -> list[str]:
        """The store's keys for the fit and for all that it is made from."""
        return [self.key, self.pixels, self.split, *filter(None, [self.start])]

    def case_pixels(self, store: Store) -> CasePixels:
        split = store.require("splits", self.split).arrays
        offsets = split.get("offsets", one_image_each(len(split["labels"])))
        return CasePixels(store.pixels(self.pixels), offsets, key=self.pixels)


def recipe_of(key: str) -> str:
    return key.partition("-")[0]
