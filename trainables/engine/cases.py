"""The link between cases and pixels.

A case is what has a label and gets a prediction. Splits, labels, outputs and statistics are all indexed by case.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class CasePixels:
    """Case `i` consists of the images `pixels[offsets[i] : offsets[i + 1]]`.

    `pixels` is (images, channels, size, size) uint8. `key` identifies the content, for caches.
    """

    pixels: np.ndarray
    offsets: np.ndarray
    key: Hashable

    def __post_init__(self) -> None:
        if (np.diff(self.offsets) != 1).any():
            raise ValueError("methods take one image per case")

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def rows(self) -> np.ndarray:
        """For each case, the row of its image in `pixels`."""
        return self.offsets[:-1]

    def of(self, cases: np.ndarray) -> np.ndarray:
        """The images of `cases`, as (cases, channels, size, size) uint8."""
        return self.pixels[self.rows[cases]]


def one_image_each(cases: int) -> np.ndarray:
    """The offsets of cases that are single images, in the order of the pixels."""
    return np.arange(cases + 1)
