"""The images to predict, with whatever labels their layout gives."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, product
from pathlib import Path

import numpy as np
import pandas as pd

from study.config.sections import DataSpec
from study.data.faults import tally
from study.data.images.decode import Source
from study.data.images.parallel import map_images
from study.data.readers.image_list import ImageList, Row
from study.data.readers.layouts import list_images
from study.data.readers.tree import TABLE_SUFFIXES, Tree
from study.errors import StudyError, suggestion
from study.export.manifest import Manifest

_OF_ONE_IMAGE = ("blank label", "unknown label", "conflicting rows", "missing file")


@dataclass(frozen=True)
class Images:
    """`rows` has `image` and `label`, empty where there is none, in the order of `layouts`' entries.

    `remarks` tell why labels could not be used. `left_out` counts the folders' other files, by kind.
    """

    rows: pd.DataFrame
    layouts: list[ImageList]
    remarks: list[str]
    left_out: dict[str, int]

    def batches(
        self, prepare: Callable[[Source], np.ndarray], image_bytes: int, size: int
    ) -> Iterator[list[np.ndarray | str]]:
        """Each image's pixels, or why it has none. Decoding goes on while the caller scores a batch."""
        sources = chain.from_iterable(layout.sources() for layout in self.layouts)
        with contextlib.closing(map_images(prepare, sources, len(self.rows), image_bytes)) as images:
            while batch := list(islice(images, size)):
                yield batch


def find_images(places: str | Path | Iterable[str | Path], model: Manifest) -> Images:
    """Each place is an image, a folder, a label table or an .npz file."""
    places = list(dict.fromkeys([places] if isinstance(places, str | Path) else places))
    if not places:
        raise StudyError("There must be an image to score, and none was given.")
    rows, layouts, remarks = [], [], []
    left_out: Counter[str] = Counter()
    for place in places:
        path = Path(place).expanduser()
        if not path.exists():
            nearby = path.parent.glob("[!.]*")
            raise StudyError(f"The images must exist, and {str(place)!r} does not{suggestion(place, nearby)}")
        if not is_dataset(path):
            layouts.append(ImageList("file", path.parent, [Row(path.name, "")]))
            rows.append((str(place), ""))
            continue
        layout, own = _read_dataset(path, model)
        layouts.append(layout)
        remarks += own
        if path.is_dir():
            left_out += _left_out(path, layout)
        rows += [(row.image if len(places) == 1 else str(layout.root / row.image), row.label) for row in layout.entries]
    return Images(pd.DataFrame(rows, columns=["image", "label"]), layouts, remarks, dict(left_out))


def is_dataset(path: Path) -> bool:
    return path.is_dir() or path.name.lower().endswith((*TABLE_SUFFIXES, ".txt", ".npz"))


def _left_out(folder: Path, layout: ImageList) -> Counter[str]:
    tree = Tree(folder)
    counts = tree.left_out()
    counts["tables and documents"] = len(tree.documents("")) - bool(layout.unpack)
    counts["images beside the archive"] = len(tree.images) if layout.unpack else 0
    return +counts


def _read_dataset(path: Path, model: Manifest) -> tuple[ImageList, list[str]]:
    """Every image is scored, even one that training would refuse for its label or its layout."""
    try:
        layout, remarks = _read_labels(path, model)
    except StudyError as error:
        if path.is_file():
            raise
        layout, remarks = ImageList("no labels", path), [f"No labels were read. {error}"]
    if layout.faults:
        remarks.append(f"Faults in {path} ({tally(layout.faults)}), such as {layout.faults[0]}.")
    if not layout.unpack:
        names = {fault.where for fault in layout.faults if fault.kind in _OF_ONE_IMAGE}
        names.update(Tree(path).images if path.is_dir() else ())
        rows = {name: Row(name, "") for name in names} | {row.image: row for row in layout.entries}
        layout.entries = [rows[name] for name in sorted(rows)]
    if not layout.entries:
        raise StudyError(f"There must be an image to score, and {path} has no image.")
    return layout, remarks


def _read_labels(path: Path, model: Manifest) -> tuple[ImageList, list[str]]:
    """Other data need not have the study's own label file or headings, so the reading is retried without them."""
    spec = DataSpec(name=path.name, **model.labels)
    # A class that is renamed to itself sets the spelling: the readers ignore letter case.
    spec = spec.model_copy(update={"rename": {name: name for name in model.classes} | spec.rename})
    label = {role: names for role, names in spec.columns.items() if role == "label"}
    headings = [spec.columns] if label == spec.columns else [spec.columns, label]
    for columns, table in product(headings, dict.fromkeys([spec.table, None])):
        if columns or table:
            with contextlib.suppress(StudyError):
                return list_images(spec.model_copy(update={"columns": columns, "table": table}), path), []
    layout = list_images(spec.model_copy(update={"columns": {}, "table": None}), path)
    is_guessed = label and layout.layout == "label table"
    return layout, [f"The labels in {path} come from another column than the study's."] if is_guessed else []
