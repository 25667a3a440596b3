"""Cheap guesses at each image's copies: the images with a like spectrum, and those with like keypoints."""

from collections import Counter

import numpy as np

from study.base.progress import tracked
from study.data.audit.keypoints import COUNT

# Each of the two ways gives an image this many guesses, the best first, and -1 for each that it lacks.
GUESSES = 3

_LEAST_VOTES = 3
_PRODUCTS_AT_ONCE, _LEAST_ROWS = 2**20, 128


class Candidates:
    """An index of the images whose fingerprints are given. An image's number is its place among them."""

    def __init__(self, fingerprints: np.ndarray) -> None:
        self.keypoints, self._spectra = fingerprints["keypoints"], fingerprints["spectrum"]
        self._cells = _cells(self.keypoints["description"])

    def by_spectrum(self, asking: np.ndarray, offered: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """(images asking, `GUESSES`) among the images offered, and outside each one's own set. Both are masks."""
        ours, theirs = np.flatnonzero(asking), np.flatnonzero(offered)
        spectra = self._spectra[theirs].astype(np.float32)
        found = _nearest(self._spectra[ours], spectra, sets[ours], sets[theirs], GUESSES)
        return np.where(found < 0, -1, theirs[found])

    def by_keypoints(self, asking: np.ndarray, offered: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """The same, where each keypoint votes for the image with the nearest keypoint in its cell."""
        votes = np.full(self.keypoints.shape, -1, np.int32)
        for cell in tracked(self._cells, len(self._cells), "Searching for copies"):
            images, spots = np.divmod(cell, COUNT)
            ours, theirs = asking[images], offered[images]
            if ours.any() and theirs.any():
                described, owners = self.keypoints["description"][images, spots].astype(np.float32), sets[images]
                found = _nearest(described[ours], described[theirs], owners[ours], owners[theirs], 1)[:, 0]
                votes[images[ours], spots[ours]] = np.where(found < 0, -1, images[theirs][found])
        return np.array([_winners(own) for own in votes[asking]])


def _cells(descriptions: np.ndarray) -> list[np.ndarray]:
    """The keypoints' numbers, in sets of like ones. The first images' keypoints are the centres of the sets."""
    found = np.asarray(descriptions.any(-1))
    # A power of two, so that the cells stay as they are while a dataset grows a little.
    count = 2 ** int(np.log2(found.sum() + 1) / 2 + 0.75)
    centres = descriptions[:count][found[:count]][::3][:count].astype(np.float32)
    if not len(centres):
        return [np.flatnonzero(found)]
    cell = np.full(found.shape, count, np.uint16)
    for block in _blocks(len(descriptions), max(_PRODUCTS_AT_ONCE // (COUNT * count), 1)):
        cell[block][found[block]] = (descriptions[block][found[block]].astype(np.float32) @ centres.T).argmax(1)
    order = np.argsort(cell, axis=None, kind="stable").astype(np.int32)
    return np.split(order, np.cumsum(np.bincount(cell.ravel(), minlength=count)[:count]))[:-1]


def _nearest(ours: np.ndarray, theirs: np.ndarray, own_sets: np.ndarray, sets: np.ndarray, count: int) -> np.ndarray:
    """For each of our vectors, the rows of their `count` nearest in other sets, or -1."""
    found = np.empty((len(ours), count), np.int32)
    for block in _blocks(len(ours), max(_PRODUCTS_AT_ONCE // len(theirs), _LEAST_ROWS)):
        products = ours[block].astype(np.float32, copy=False) @ theirs.T
        np.putmask(products, own_sets[block, None] == sets, 0)
        rows = np.arange(len(products))
        for rank in range(count):
            best = products.argmax(1)
            found[block, rank] = np.where(products[rows, best] > 0, best, -1)
            products[rows, best] = 0
    return found


def _winners(votes: np.ndarray) -> list[int]:
    ranked = Counter(votes.tolist()).most_common(GUESSES + 1)
    images = [image for image, count in ranked if image >= 0 and count >= _LEAST_VOTES]
    return (images + [-1] * GUESSES)[:GUESSES]


def _blocks(rows: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, rows, step)]
