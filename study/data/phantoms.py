"""Synthetic images for demos, written as files so that they take the same path as real ones."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from study.data.spec import DataSpec
from study.errors import require_known
from study.sources import code_digest

_SIZE = 96
_PATIENTS = {"normal": 110, "pneumonia": 80, "COVID-19": 50}
_SEEDS = {"chest": 0, "pretraining": 1}


def phantom_data(kind: str, cache: Path) -> tuple[DataSpec, Path]:
    require_known(kind, _SEEDS, "data.phantom must be a kind of phantom")
    root = cache / code_digest(__name__) / f"synthetic-{kind}-phantoms"
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=root.parent))
        _write_chests(draft, np.random.default_rng(_SEEDS[kind]))
        try:
            draft.rename(root)
        except OSError:  # Another run made them first.
            shutil.rmtree(draft)
    return DataSpec(name=root.name, positive="COVID-19"), root


def _write_chests(root: Path, rng: np.random.Generator) -> None:
    (root / "train").mkdir()
    lines = []
    for label, patients in _PATIENTS.items():
        for number in range(patients):
            patient, anatomy = f"synthetic-{label}-{number}", rng.normal(size=6)
            for visit in range(rng.integers(1, 3)):
                Image.fromarray(_chest(label, anatomy, rng)).save(root / "train" / f"{patient}-{visit}.png")
                lines.append(f"{patient} {patient}-{visit}.png {label}\n")
    (root / "train.txt").write_text("".join(lines))


def _chest(label: str, anatomy: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Pneumonia is one dense patch; COVID-19 is a haze at the outer edge of both lungs."""
    y, x = np.mgrid[-1 : 1 : _SIZE * 1j, -1 : 1 : _SIZE * 1j] + rng.normal(0, 0.035, (2, 1, 1))

    def ellipse(cx: float, cy: float, rx: float, ry: float, edge: float = 12) -> np.ndarray:
        return (1 + np.tanh(edge / 2 * (1 - np.hypot((x - cx) / rx, (y - cy) / ry)))) / 2

    width, height = 0.27 + 0.02 * anatomy[0], 0.6 + 0.04 * anatomy[1]
    lungs = sum(ellipse(side * 0.4, -0.05, width, height) for side in (-1, 1))
    lungs = lungs * (1 - ellipse(0.12, 0.3, 0.25 + 0.03 * anatomy[2], 0.3))
    ribs = 0.05 * np.sin((22 + anatomy[3]) * (y - 0.35 * x**2) + anatomy[4])
    opacity = np.zeros_like(x)
    if label == "pneumonia":
        centre = rng.choice([-0.38, 0.38]), rng.uniform(-0.35, 0.15)
        opacity += rng.uniform(0.25, 0.55) * ellipse(*centre, 0.24, 0.24, edge=6)
    if label == "COVID-19":
        for side in (-1, 1):
            opacity += rng.uniform(0.15, 0.4) * ellipse(side * 0.55, rng.uniform(0, 0.3), 0.16, 0.4, edge=4)
    image = ellipse(0, 0.1, 0.88, 1.2) * (0.68 + 0.03 * anatomy[5]) + lungs * (ribs + opacity - 0.45)
    image = image * rng.uniform(0.9, 1.1) + rng.normal(0, 0.04, x.shape)
    return (image.clip(0, 1) * 255).round().astype(np.uint8)
