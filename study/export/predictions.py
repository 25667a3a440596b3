"""A model's predictions: a table and, if they have labels, metrics."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from study.base.atomic import write_text
from study.data.readers.image_list import label_of
from study.errors import StudyError
from study.export.manifest import Manifest
from study.report import formats
from trainables.metrics import compute_metrics


def score_columns(manifest: Manifest) -> list[str]:
    kinds = ("score", "calibrated") if manifest.is_calibrated else ("score",)
    return [f"{kind}_{name}" for kind in kinds for name in manifest.classes]


@dataclass(frozen=True)
class Predictions:
    """`rows` has `image` and `label` for each scored image; `scores` and `called` are (images, classes).

    `calibrated` has the scores after temperature scaling, and no column if the model has no temperature.

    `skipped` gives the cause for each image that could not be read, and `remarks` why labels could not be used.
    `left_out` counts, by kind, the files in the given folders that are not images to score.
    """

    manifest: Manifest
    rows: pd.DataFrame
    scores: np.ndarray
    calibrated: np.ndarray
    called: np.ndarray
    skipped: dict[str, str]
    remarks: list[str]
    left_out: dict[str, int]

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """`image`, `predicted` and each class's scores. Several predicted classes have | between them."""
        classes = np.array(self.manifest.classes)
        table = pd.DataFrame(
            np.hstack([self.scores, self.calibrated], dtype=float), columns=score_columns(self.manifest)
        )
        table.insert(0, "predicted", [label_of(classes[row]) for row in self.called])
        table.insert(0, "image", self.rows["image"].to_numpy())
        return table

    @functools.cached_property
    def _truth(self) -> np.ndarray:
        names = (label.split("|") if self.manifest.multilabel else [label] for label in self.rows["label"])
        return np.array([[name in own for name in self.manifest.classes] for own in names])

    @functools.cached_property
    def labelled(self) -> np.ndarray:
        """A mask of the images that the metrics count. In multi-label data, an image may be of no class."""
        known = self._truth.sum(axis=1) > 0
        return (self.rows["label"] != "").to_numpy() if self.manifest.multilabel and known.any() else known

    @property
    def unknown_labels(self) -> dict[str, int]:
        """The labels that are none of the model's classes, with their counts."""
        return self.rows["label"][~self.labelled].value_counts().drop("", errors="ignore").to_dict()

    @functools.cached_property
    def metrics(self) -> dict[str, float]:
        """Empty without labels. Undefined ones are NaN."""
        if not self.labelled.any():
            return {}
        manifest, truth, called = self.manifest, self._truth[self.labelled], self.called[self.labelled]
        if not manifest.multilabel:
            truth, called = truth.argmax(axis=1), called.argmax(axis=1)
        return compute_metrics(truth, self.scores[self.labelled], called, manifest.classes, manifest.positive)

    def csv(self) -> str:
        # A spreadsheet would take such a name for a formula; as ./name it is text, and still the same path.
        images = self.table["image"].str.replace(r"^(?=[=+\-@\t\r])", "./", regex=True)
        return formats.csv(self.table.assign(image=images))

    def save(self, path: str | Path) -> None:
        check_destination(Path(path))
        write_text(Path(path).expanduser(), self.csv())


def check_destination(path: Path) -> None:
    """Earlier predictions may be replaced, but not a file of labels that is named by mistake."""
    path = path.expanduser()
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise StudyError(f"--to must name a .csv file, not {str(path)!r}.")
    if path.exists():
        with path.open("rb") as file:
            start = file.read(100)
        if start and not start.startswith(b"image,predicted,"):
            raise StudyError(f"--to must be a new file or earlier predictions, and {path} is something else.")
