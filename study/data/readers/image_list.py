"""What every reader yields: a row per image, before any pixel is read."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from study.base.hashing import digest
from study.data.faults import Fault
from study.data.images.decode import Box, Source
from study.data.readers.names import on_disk
from study.data.summary import Finding
from study.store.cache import stamp

NO_FINDING = "No Finding"

_SIDES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SIDES |= dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val")


class Row(NamedTuple):
    """`label` joins several with `|`. `official` is its published set: train, val or test."""

    image: str
    label: str
    patient: str | None = None
    official: str | None = None
    source: str | None = None
    box: Box | None = None


@dataclass
class ImageList:
    """`entries` name images relative to `root`: a folder, or an archive whose images `unpack` yields by name.

    `known` are the labels that the layout defines, if it does, and `positive` is the one that it is meant to detect.
    `columns` has the label tables' own columns, indexed by image. The rows' patients may be only a guess
    from the folders, or the ids of parts of patients, such as lesions or examinations.
    """

    layout: str
    root: Path
    entries: list[Row] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    known: tuple[str, ...] = ()
    positive: str | None = None
    multilabel: bool = False
    patients_from_folders: bool = False
    patients_are_parts: bool = False
    unpack: Callable[[list[str]], Iterable[np.ndarray]] | None = None
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def rows(self) -> pd.DataFrame:
        return pd.DataFrame(self.entries, columns=Row._fields).drop(columns="box").astype("str")

    def sources(self) -> Iterator[Source]:
        """Where each row's pixels are."""
        if self.unpack:
            return map(Source, self.unpack([row.image for row in self.entries]))
        return (Source(f"{self.root}/{on_disk(self.root, row.image)}", row.box) for row in self.entries)

    def stamp(self) -> str:
        """Changes when `sources` may yield other pixels."""
        images = [row.image for row in self.entries]
        if self.unpack:
            return digest(stamp(self.root.parent, [self.root.name]), images)
        return digest(
            stamp(self.root, [on_disk(self.root, name) for name in images]), [row.box for row in self.entries]
        )

    def note(self, kind: str, count: int, message: str) -> None:
        if count:
            self.findings.append(Finding(kind, "note", message, count))

    def note_second_copy(self, count: int) -> None:
        self.note("second_copy", count, f"Files in a second copy of an image folder, left out: {count:,}.")


def label_of(classes: Iterable[str]) -> str:
    """The one text for an image's classes, be they its labels or a model's calls."""
    return "|".join(classes) or NO_FINDING


def side_of(word: str) -> str | None:
    """train, val or test, from any usual word for it."""
    return _SIDES.get(re.sub(r"[\W_]|(set|data)$", "", unicodedata.normalize("NFKC", word).lower()))


def side_in(name: str) -> str | None:
    """Train, val or test, if a file's name mentions just one, as `train_labels.csv` does."""
    sides = {side for word in words(name) if (side := side_of(word))}
    return sides.pop() if len(sides) == 1 else None


def words(name: str) -> list[str]:
    """`trainLabels_2` has the words train and Labels."""
    return re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
