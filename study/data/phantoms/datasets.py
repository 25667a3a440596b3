"""Synthetic datasets for demos, written as files so that they take the same path as real ones."""

import contextlib
import csv
import shutil
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from study.base.atomic import draft_of, sweep
from study.base.hashing import digest
from study.base.source_code import code_digest
from study.config.sections import DataSpec
from study.data.phantoms import anatomy
from study.errors import require_known

Rng = np.random.Generator
# A patient, a label, and that patient's images.
_Cases = Iterator[tuple[str | None, str, list[np.ndarray]]]


def _patients(draw: Callable[[str, Rng, Rng], np.ndarray], labels: list[str], rng: Rng) -> _Cases:
    """One or two images per patient, which share a build."""
    for number, label in enumerate(labels):
        build = rng.integers(2**32)
        images = [draw(label, np.random.default_rng(build), rng) for _ in range(rng.integers(1, 3))]
        yield f"synthetic-{number}", label, images


def _chest(rng: Rng) -> _Cases:
    return _patients(anatomy.radiograph, ["normal"] * 100 + ["pneumonia"] * 80 + ["COVID-19"] * 60, rng)


def _findings(rng: Rng) -> _Cases:
    names = np.array(["Cardiomegaly", "Consolidation", "Edema", "Effusion"])
    labels = ["|".join(names[rng.random(len(names)) < 0.3]) or "No Finding" for _ in range(140)]
    return _patients(anatomy.radiograph, labels, rng)


def _ct(rng: Rng) -> _Cases:
    for patient, label, slices in _patients(anatomy.ct_slice, ["COVID-19"] * 110 + ["normal"] * 60, rng):
        yield patient, label, [(units + 1000) / 1400 for units in slices]


def _nodule(rng: Rng) -> _Cases:
    for patient, label, slices in _patients(anatomy.ct_slice, ["nodule", "non-nodule"] * 80, rng):
        yield patient, label, [units.round().astype(np.int16) for units in slices]


def _ultrasound(rng: Rng) -> _Cases:
    """No patient is named, as in the paper's set: only the duplicate search keeps a clip's frames together."""
    for label in ["benign"] * 24 + ["malignant"] * 36:
        yield None, label, anatomy.ultrasound_clip(label, 5, rng)


def _pretraining(rng: Rng) -> _Cases:
    for label in ["discs", "rings", "stripes"] * 50:
        yield None, label, [anatomy.pattern(label, rng)]


# Each kind's cases, and its positive class.
_KINDS = {
    "chest": (_chest, "COVID-19"),
    "ultrasound": (_ultrasound, "malignant"),
    "ct": (_ct, "COVID-19"),
    "nodule": (_nodule, "nodule"),
    "findings": (_findings, None),
    "pretraining": (_pretraining, None),
}


def phantom_data(kind: str, cache: Path) -> tuple[DataSpec, Path]:
    require_known(kind, _KINDS, "data.phantom must be a kind of phantom")
    cases, positive = _KINDS[kind]
    root = cache / code_digest(__name__) / f"synthetic-{kind}-phantoms"
    if not _seal(root).exists():
        sweep(root.parent)
        with draft_of(root) as draft:
            draft.mkdir()
            _write(draft, cases(np.random.default_rng(zlib.crc32(kind.encode()))))
            _seal(draft).touch()
            # Another run may make the same phantoms meanwhile, and those then stay.
            if not _seal(root).exists():
                shutil.rmtree(root, ignore_errors=True)
            with contextlib.suppress(OSError):
                draft.rename(root)
    return DataSpec(name=root.name, positive=positive), root


def _seal(root: Path) -> Path:
    """A file beside the folder, named after the folder's content, that says it is as it was written."""
    return root.with_name(digest({path.name: zlib.crc32(path.read_bytes()) for path in root.glob("*")}))


def _write(root: Path, cases: _Cases) -> None:
    with (root / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "label", "patient"])
        for number, (patient, label, images) in enumerate(cases):
            for visit, image in enumerate(images):
                if image.dtype == np.int16:  # Hounsfield units.
                    name, picture = f"synthetic-{number:03}-{visit}.tif", image.astype(np.int32)
                else:
                    name, picture = f"synthetic-{number:03}-{visit}.png", (image.clip(0, 1) * 255).astype(np.uint8)
                Image.fromarray(picture).save(root / name, compress_level=1)
                table.writerow([name, label, patient])
