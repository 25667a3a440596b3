"""A dataset that is ready to split and train on."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from study.data.pixels import Pixels, decode_views
from study.data.readers import read_manifest
from study.data.spec import DataSpec
from study.data.summary import DataSummary
from study.digest import digest
from study.errors import StudyError, require_known
from trainables.view import View


@dataclass(frozen=True)
class Dataset:
    """`images` has a row an image, with at least `image`, `label`, `patient` and `group`.

    `labels` has a class index a row or, for multi-label data, (images, classes) of 0 and 1.
    """

    summary: DataSummary
    images: pd.DataFrame
    labels: np.ndarray
    pixels: dict[View, Pixels]


def load_dataset(spec: DataSpec, root: Path, views: Iterable[View], cache: Path) -> Dataset:
    images = read_manifest(root)
    images["label"] = images["label"].replace(spec.rename)
    images["group"] = pd.factorize(images["patient"].fillna(images["image"]))[0]
    labels, names = pd.factorize(images["label"], sort=True)
    if multilabel := bool(images["label"].str.contains("|", regex=False).any()):
        table = images["label"].str.get_dummies().drop(columns="No Finding", errors="ignore")
        labels, names = table.to_numpy(np.uint8), table.columns
    classes = tuple(names)
    if len(classes) < 2:
        raise StudyError(f"The data must have at least two classes, and {root} has only {classes[0]!r}.")
    if spec.positive is not None:
        require_known(spec.positive, classes, "data.positive must be one of the data's classes")
    pixels = decode_views([root / image for image in images["image"]], views, cache)
    summary = DataSummary(
        name=root.name,
        fingerprint=digest(sorted(view.key for view in pixels.values()), labels, classes),
        classes=classes,
        positive=None if spec.positive is None else classes.index(spec.positive),
        multilabel=multilabel,
        images=len(images),
        groups=images["group"].nunique(),
        counts=dict(zip(classes, (labels.sum(0) if multilabel else np.bincount(labels)).tolist(), strict=True)),
    )
    return Dataset(summary, images, labels, pixels)
