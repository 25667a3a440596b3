"""Small image files for the data tests."""

import numpy as np
from PIL import Image

from study.config.sections import DataSpec
from study.data.dataset import load_dataset
from study.data.readers.layouts import list_images


def texture(seed, size=64):
    """Smooth noise, which no other seed's resembles."""
    coarse = np.random.default_rng(seed).integers(30, 226, (20, 20), dtype=np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((size, size), Image.Resampling.BILINEAR))


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_images(root, names):
    for seed, name in enumerate(names):
        save(root / name, texture(seed, 24), format="PNG")
    return root


def write_files(root, names, tables=None):
    """Stand-ins for images, for tests that decode none; and tables, each a list of lines."""
    texts = {name: name for name in names} | {name: "\n".join(lines) + "\n" for name, lines in (tables or {}).items()}
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root


def write_dicom(path, pixels, photometric="MONOCHROME2", bits=None, syntax=None, **tags):
    import pydicom

    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.CTImageStorage
    scan.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
    if syntax:
        scan.compress(syntax)
    for name, value in tags.items():
        if isinstance(value, tuple):
            scan.add_new(name, *value)
        else:
            setattr(scan, name, value)
    path.parent.mkdir(parents=True, exist_ok=True)
    scan.save_as(path, enforce_file_format=True)
    return path


def manifest(root, **keys):
    return list_images(DataSpec(name="data", **keys), root)


def rows(root, *columns, **keys):
    found = manifest(root, **keys)
    assert not found.faults
    return [tuple(getattr(row, column) for column in ("image", "label", *columns)) for row in found.entries]


def load(root, views=(), **keys):
    return load_dataset(DataSpec(name="data", **keys), root, views, root.parent / "cache")


def findings(dataset):
    return {finding.kind: finding for finding in dataset.summary.findings}
