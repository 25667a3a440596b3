"""The one image decoder."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps


def read_image(path: str | Path) -> np.ndarray:
    """float32 in [0, 1], H×W or H×W×3, as a viewer would show it."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
        if image.mode.startswith(("I", "F")):
            values = np.asarray(image, np.float32)
            return (values - values.min()) / max(np.ptp(values), 1e-12)
        values = np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))
    if values.ndim == 3 and (values == values[..., :1]).all():
        values = values[..., 0]
    return values.astype(np.float32) / 255
