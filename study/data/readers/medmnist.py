"""MedMNIST: an .npz file of `<split>_images` and `<split>_labels`. Nothing in it is ever unpickled."""

import math
import tokenize
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from study.config.sections import DataSpec
from study.data.images.raster import MAX_PIXELS
from study.data.readers.image_list import ImageList, Row, label_of
from study.data.readers.tree import Tree
from study.errors import StudyError

_ORGANS = "bladder|femur-left|femur-right|heart|kidney-left|kidney-right|liver|lung-left|lung-right|pancreas|spleen"
# In the order of the published indices.
_CLASSES = {
    "bloodmnist": "basophil|eosinophil|erythroblast|immature granulocytes|lymphocyte|monocyte|neutrophil|platelet",
    "breastmnist": "malignant|normal, benign",
    "chestmnist": "atelectasis|cardiomegaly|effusion|infiltration|mass|nodule|pneumonia|pneumothorax|consolidation|"
    "edema|emphysema|fibrosis|pleural|hernia",
    "dermamnist": "actinic keratoses and intraepithelial carcinoma|basal cell carcinoma|benign keratosis-like lesions|"
    "dermatofibroma|melanoma|melanocytic nevi|vascular lesions",
    "octmnist": "choroidal neovascularization|diabetic macular edema|drusen|normal",
    "organamnist": _ORGANS,
    "organcmnist": _ORGANS,
    "organsmnist": _ORGANS,
    "pathmnist": "adipose|background|debris|lymphocytes|mucus|smooth muscle|normal colon mucosa|"
    "cancer-associated stroma|colorectal adenocarcinoma epithelium",
    "pneumoniamnist": "normal|pneumonia",
    "tissuemnist": "Collecting Duct, Connecting Tubule|Distal Convoluted Tubule|Glomerular endothelial cells|"
    "Interstitial endothelial cells|Leukocytes|Podocytes|Proximal Tubule Segments|Thick Ascending Limb",
}
_MOST_IMAGES = 2_000_000
_MOST_LABEL_BYTES = 2**28
# NumPy parses a header as Python; zipfile gives RuntimeError for a password or an unknown compression.
_DAMAGE = (
    LookupError,
    ValueError,
    TypeError,
    SyntaxError,
    EOFError,
    OSError,
    RuntimeError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)
_POSITIVE = {"breastmnist": "malignant", "pneumoniamnist": "pneumonia"}


def read_medmnist(tree: Tree, files: list[str], spec: DataSpec) -> ImageList | None:
    archives = [file for file in files if file.lower().endswith(".npz")]
    if not archives or (not tree.named and len(tree.images) > len(archives)):
        return None
    if len(archives) > 1:
        raise StudyError(f"The data must be one .npz file, and {tree.root} has {', '.join(archives)}; give one's path.")
    path = tree.path(archives[0])
    name = next((name for name in _CLASSES if name in path.name.lower()), "")
    known = tuple(_CLASSES[name].split("|")) if name else ()
    listed = ImageList("MedMNIST", path, known=known, positive=_POSITIVE.get(name), unpack=partial(_unpack, path))
    names = dict(enumerate(known))
    with _opened(path) as archive:
        for side in ("train", "val", "test"):
            if side != "train" and f"{side}_images.npy" not in archive.namelist():
                continue
            labels = _labels(archive, side)
            with archive.open(f"{side}_images.npy") as member:
                shape, _, dtype = _header(member)
                _check(path, side, shape, labels)
                if min(shape[1:]) < 1 or math.prod(shape) * dtype.itemsize > archive.getinfo(member.name).file_size:
                    raise ValueError(f"{side}_images declares the shape {shape}, which it does not hold")
            listed.multilabel = labels.size > len(labels)
            for index, label in enumerate(labels.astype(int).tolist()):
                present = np.flatnonzero(label).tolist() if listed.multilabel else np.ravel(label).tolist()
                text = label_of(names.get(number, str(number)) for number in present)
                listed.entries.append(Row(f"{side}/{index:06}", text, official=side))
    return listed


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except _DAMAGE as error:
        rule = "must be an undamaged .npz file of numbers, with train_images and train_labels"
        raise StudyError(f"{path.name} {rule}: {error}.") from error


def _labels(archive: zipfile.ZipFile, side: str) -> np.ndarray:
    """NumPy would set aside whatever the header declares."""
    with archive.open(f"{side}_labels.npy") as member:
        shape, _, dtype = _declared(member)
        if math.prod(shape) * dtype.itemsize > _MOST_LABEL_BYTES or max(shape, default=0) > _MOST_IMAGES:
            raise ValueError(f"{side}_labels declares the shape {shape}, which is too large")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _declared(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    read = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
    return read(member)


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    shape, by_column, dtype = _declared(member)
    if dtype.kind not in "buif":
        raise ValueError(f"its images are of type {dtype}, and pickles are never loaded")
    return shape, by_column, dtype


def _check(path: Path, side: str, shape: tuple[int, ...], labels: np.ndarray) -> None:
    if len(shape) < 3 or shape[3:] not in ((), (1,), (3,)):
        raise StudyError(f"{path.name} must hold 2-D slices, not volumes, and {side}_images has the shape {shape}.")
    if shape[1] * shape[2] > MAX_PIXELS:
        raise StudyError(f"{path.name} has images of {shape[2]}×{shape[1]} pixels, and the limit is {MAX_PIXELS:,}.")
    if labels.shape[:1] != shape[:1] or labels.ndim > 2 or labels.dtype.kind not in "buif" or (labels % 1).any():
        raise StudyError(f"{path.name} must have a whole-number label for each of its {shape[0]:,} {side} images.")


def _unpack(path: Path, images: list[str]) -> Iterator[np.ndarray]:
    """`images` are sorted, so each array is streamed: the largest sets exceed a laptop's memory."""
    wanted = defaultdict(list)
    for side, number in (image.split("/") for image in images):
        wanted[side].append(int(number))
    with _opened(path) as archive:
        for side, indices in wanted.items():
            with archive.open(f"{side}_images.npy") as member:
                shape, by_column, dtype = _header(member)
                if by_column:
                    whole = np.frombuffer(member.read(), dtype).reshape(shape, order="F")
                    yield from (whole[index] for index in indices)
                    continue
                size, position = dtype.itemsize * int(np.prod(shape[1:])), 0
                for index in indices:
                    for _ in range(index + 1 - position):
                        content = member.read(size)
                    position = index + 1
                    yield np.frombuffer(content, dtype).reshape(shape[1:])
