"""Draws the phantoms. `build` gives what a patient's images share, and `rng` what differs between them."""

import numpy as np
from PIL import Image

Rng = np.random.Generator

_SIZE = 96
_GRID = np.mgrid[-1 : 1 : _SIZE * 1j, -1 : 1 : _SIZE * 1j].astype(np.float32)


class _Canvas:
    """Coordinates from -1 to 1, slightly moved, turned and scaled."""

    def __init__(self, rng: Rng, shift: float, turn: float) -> None:
        dx, dy, angle, zoom = (rng.normal(size=4).clip(-2, 2) * [shift, shift, turn, shift]).tolist()
        y, x = _GRID * (1 + zoom)
        self.x, self.y = x + angle * y + dx, y - angle * x + dy

    def ellipse(self, cx: float, cy: float, rx: float, ry: float, edge: float = 12) -> np.ndarray:
        return (1 + np.tanh(edge / 2 * (1 - np.hypot((self.x - cx) / rx, (self.y - cy) / ry)))) / 2


def _texture(rng: Rng, cells: int) -> np.ndarray:
    """Smooth noise of about unit strength, with `cells` features across."""
    coarse = Image.fromarray(rng.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize((_SIZE, _SIZE), Image.Resampling.BICUBIC))


def radiograph(label: str, build: Rng, rng: Rng) -> np.ndarray:
    """In [0, 1]. Pneumonia is one dense patch; COVID-19 is a haze at the outer edge of both lungs.

    One case in fourteen is too early to show, so that no method scores 1.
    """
    canvas, shape, findings = _Canvas(rng, 0.03, 0.03), build.normal(size=6).tolist(), label.split("|")
    ellipse, strength = canvas.ellipse, 0.15 if build.random() < 0.07 else 1
    heart = 0.25 + 0.02 * shape[2] + 0.2 * ("Cardiomegaly" in findings)
    lungs = sum(ellipse(side * 0.4, -0.05, 0.27 + 0.02 * shape[0], 0.6 + 0.04 * shape[1]) for side in (-1, 1))
    lungs = lungs * (1 - ellipse(0.12, 0.3, heart, 0.3))
    opacity = np.zeros_like(lungs)
    if {"pneumonia", "Consolidation"} & {*findings}:
        centre = rng.choice([-0.38, 0.38]), rng.uniform(-0.35, 0.05)
        opacity += rng.uniform(0.4, 0.6) * ellipse(*centre, 0.25, 0.25, edge=6)
    if {"COVID-19", "Edema"} & {*findings}:
        for side in (-1, 1):
            opacity += rng.uniform(0.25, 0.42) * ellipse(side * 0.55, rng.uniform(0, 0.3), 0.17, 0.42, edge=4)
    if "Effusion" in findings:
        opacity += 0.45 * ellipse(-0.4, 0.55, 0.4, 0.3)
    ribs = 0.05 * np.sin((22 + shape[3]) * (canvas.y - 0.35 * canvas.x**2) + 3 * shape[4])
    image = ellipse(0, 0.1, 0.88, 1.2) * (0.68 + 0.03 * shape[5]) + lungs * (ribs + strength * opacity - 0.45)
    return image * rng.uniform(0.9, 1.1) + 0.025 * _texture(rng, 32) + rng.normal(0, 0.03, image.shape)


def ct_slice(label: str, build: Rng, rng: Rng) -> np.ndarray:
    """In Hounsfield units, with a table. COVID-19 is ground glass near the pleura; a nodule is a solid ball."""
    canvas, shape = _Canvas(rng, 0.02, 0.04), build.normal(size=4).clip(-2, 2).tolist()
    ellipse = canvas.ellipse
    lungs = sum(ellipse(side * 0.38, -0.03, 0.28 + 0.01 * shape[0], 0.44 + 0.02 * shape[1], 30) for side in (-1, 1))
    lungs = lungs * (1 - ellipse(0.06, -0.16, 0.19 + 0.015 * shape[2], 0.22, 30))
    inside = -860 + 260 * (_texture(rng, 40) - 0.9).clip(0)
    if label == "COVID-19":
        for side in (-1, 1):
            glass = ellipse(side * rng.uniform(0.42, 0.55), rng.uniform(-0.05, 0.25), 0.2, rng.uniform(0.2, 0.35), 5)
            inside = inside + glass * rng.uniform(250, 600) * (1 + 0.2 * _texture(rng, 24))
    if label == "nodule":
        radius, centre = (
            rng.uniform(0.07, 0.13),
            (rng.choice([-1, 1]) * rng.uniform(0.38, 0.45), rng.uniform(-0.2, 0.2)),
        )
        inside = inside + 880 * ellipse(*centre, radius, radius)
    body = ellipse(0, 0, 0.88 + 0.015 * shape[3], 0.68, 40) * (1030 + 45 * _texture(rng, 28)) - 1000
    table = 900 * (np.abs(canvas.y - 0.86 + 0.12 * canvas.x**2) < 0.015)
    image = body * (1 - lungs) + lungs * inside + 500 * ellipse(0, 0.42, 0.09, 0.1) + table
    return image + rng.normal(0, 35, image.shape)


def ultrasound_clip(label: str, frames: int, rng: Rng) -> list[np.ndarray]:
    """In [0, 1]. Benign masses tend to be smooth, wide and bright behind; malignant ones ragged, tall and dark."""
    canvas = _Canvas(rng, 0.1, 0.1)
    grade = float(np.clip(rng.normal(0.8 if label == "malignant" else 0.2, 0.2), 0, 1))
    size = rng.uniform(0.3, 0.42)
    behind = canvas.ellipse(0, 0.65, size, 0.55, 5)
    canvas.x, canvas.y = (axis + 0.09 * grade * _texture(rng, 12) for axis in (canvas.x, canvas.y))
    mass = canvas.ellipse(0, -0.15, size * (1.4 - 0.5 * grade), size * (0.7 + 0.4 * grade), 16 - 9 * grade)
    echo = (0.5 + 0.06 * _texture(rng, 8)) * (1 + (0.5 - 1.1 * grade) * behind) * (1 - 0.8 * mass)
    speckled = echo * (1 + 0.25 * _texture(rng, 36))
    return [speckled * rng.uniform(0.95, 1.05) + rng.normal(0, 0.015, echo.shape) for _ in range(frames)]


def pattern(label: str, rng: Rng) -> np.ndarray:
    """In [0, 1]: discs, rings or stripes on a cloudy ground."""
    canvas = _Canvas(rng, 0.1, 0.5)
    figure = np.zeros_like(canvas.x)
    if label == "stripes":
        figure += np.sin(rng.uniform(8, 20) * canvas.x + rng.uniform(0, 6)) / 2
    else:
        for cx, cy, radius in rng.uniform([-0.7, -0.7, 0.2], [0.7, 0.7, 0.4], (4, 3)).tolist():
            hole = canvas.ellipse(cx, cy, 0.7 * radius, 0.7 * radius) if label == "rings" else 0
            figure += canvas.ellipse(cx, cy, radius, radius) - hole
    return 0.3 + rng.uniform(0.25, 0.5) * figure + 0.06 * _texture(rng, 6) + 0.04 * _texture(rng, 32)
