"""Layouts on disk, each read into rows of image, label and patient."""

from pathlib import Path

import pandas as pd

from study.errors import StudyError

_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"}


def read_manifest(root: Path) -> pd.DataFrame:
    if (root / "labels.csv").exists():
        return pd.read_csv(root / "labels.csv", dtype=str).sort_values("image", ignore_index=True)
    rows = _covidx(root) or _class_folders(root)
    if not rows:
        raise StudyError(f"The data must be class folders or the COVIDx layout, and {root} is neither.")
    return pd.DataFrame(rows, columns=["image", "label", "patient"]).sort_values("image", ignore_index=True)


def _covidx(root: Path) -> list[tuple[str, str, str | None]]:
    rows: list[tuple[str, str, str | None]] = []
    for part in ("train", "test"):
        for file in root.glob(f"{part}*.txt"):
            for fields in filter(None, map(str.split, file.read_text().splitlines())):
                at = next(i for i, field in enumerate(fields) if Path(field).suffix.lower() in _SUFFIXES)
                rows.append((f"{part}/{fields[at]}", fields[at + 1], " ".join(fields[:at])))
    return rows


def _class_folders(root: Path) -> list[tuple[str, str, str | None]]:
    paths = (path.relative_to(root) for path in root.rglob("*") if path.suffix.lower() in _SUFFIXES)
    folders = ((path, [part for part in path.parts[:-1] if part != "images"]) for path in paths)
    return [(path.as_posix(), parts[-1], None) for path, parts in folders if parts and "masks" not in parts]
