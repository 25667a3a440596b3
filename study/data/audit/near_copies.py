"""Finds near copies: each image's likeliest candidates are verified, one pair at a time."""

import functools

import numpy as np
import pandas as pd

from study.base.hashing import digest
from study.base.source_code import code_digest
from study.data.audit.candidates import GUESSES, Candidates
from study.data.audit.detail import sketch_of
from study.data.audit.duplicates import first_of, merge
from study.data.audit.fingerprints import compute_each, fingerprints_of
from study.data.audit.registration import CERTAIN, likeness
from study.data.images.signatures import picture_of
from study.store.cache import Cache
from study.store.shards import KEY

# Where unrelated images are not alike at all, a registered copy may fall this far short of perfect agreement.
_COPY_SLACK = 0.2
# A recording's frames move in parts, which no warp undoes. They may instead correlate as they lie, and half agree.
_FRAME_SLACK, _LEAST_FRAME_CORRELATION, _LEAST_AGREEMENT = 0.39, 0.7, 0.5
_LOOK_ALIKE_PERCENTILE, _SAMPLE = 80, 256
_MOST_ROUNDS = 8


def join_copies(signatures: np.ndarray, labels: np.ndarray, cache: Cache) -> np.ndarray:
    """For each image, the first row of its set of near copies."""
    search = _Search(list(np.asarray(signatures)), labels, cache)
    sets = np.arange(len(search.labels), dtype=np.int32)
    asking = everyone = np.ones(len(sets), bool)
    # An image's candidates may all be copies that it has already. So the sets that grew look again, outside themselves.
    for _ in range(_MOST_ROUNDS):
        before, sets = sets, search.joined(asking, everyone, sets)
        asking = np.isin(sets, sets[sets != before])
    search.save()
    # Blank images share a signature, and are no copies for that.
    rows = np.arange(len(signatures))
    return first_of(np.where(search.blank[search.numbers], -1 - rows, sets[search.numbers]))


def has_copy(signatures: np.ndarray, others: np.ndarray, cache: Cache) -> np.ndarray:
    """Whether each image is a near copy of one of `others`."""
    sides = np.repeat([0, 1], [len(others), len(signatures)])
    search = _Search([*np.asarray(others), *np.asarray(signatures)], sides, cache)
    theirs = search.labels == 0
    together = np.where(theirs, theirs.argmax(), np.arange(len(theirs)))
    sets = search.joined(~theirs, theirs, together)
    search.save()
    return ((sets == sets[theirs.argmax()]) & ~search.blank)[search.numbers[len(others) :]]


class _Search:
    """The distinct signatures, numbered in the order of their hashes, and the pairs of them that have been compared.

    Attributes:
        numbers: The number of each signature that was given.
        labels: By number, the label of the first image with that signature.
        blank: By number, whether the image is blank.
    """

    def __init__(self, signatures: list[np.ndarray], labels: np.ndarray, cache: Cache) -> None:
        keys, rows, self.numbers = np.unique(
            np.fromiter(map(digest, signatures), KEY), return_index=True, return_inverse=True
        )
        self._hashes = [int(key[:16], 16) for key in keys]
        self._signatures = [signatures[row] for row in rows]
        self.labels = labels[rows]
        self.blank = np.array([not signature.any() for signature in self._signatures])
        self._candidates = Candidates(fingerprints_of(self._signatures, keys, cache))
        # The least hash names the dataset, and stays the same 99 times in 100 when 1% more images come.
        self._cache, self._key = cache, digest(self._hashes[0], code_digest(__name__))
        stored = cache.read(self._key) or {"pairs": np.zeros(0), "likeness": np.zeros(0)}
        self._known = dict(zip(stored["pairs"].tolist(), stored["likeness"].tolist(), strict=True))

    def joined(self, asking: np.ndarray, offered: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """`sets`, once the images that are asking have joined their copies among those offered."""
        if not asking.any():
            return sets
        for way in (self._candidates.by_keypoints, self._candidates.by_spectrum):
            images, guesses = np.flatnonzero(asking), way(asking, offered, sets)
            for rank in range(GUESSES):
                others = guesses[:, rank]
                copies = others >= 0
                open_pairs = np.flatnonzero(copies & (sets[images] != sets[others]))
                copies[open_pairs] = self._verified(
                    np.sort([images[open_pairs], others[open_pairs]], axis=0).T.tolist()
                )
                sets = merge(sets, images[copies], others[copies])
                # After a wrong guess, the image's worse ones are not worth their time.
                images, guesses = images[copies], guesses[copies]
        return sets

    def save(self) -> None:
        pairs = np.fromiter(self._known, np.uint64)
        self._cache.write(self._key, {"pairs": pairs, "likeness": np.array(list(self._known.values()))})

    def _verified(self, pairs: list[list[int]]) -> list[bool]:
        names = [(3 * self._hashes[image] + self._hashes[other]) % 2**64 for image, other in pairs]
        new = {name: pair for name, pair in zip(names, pairs, strict=True) if name not in self._known}
        pictures = (([self._signatures[n] for n in pair], self._candidates.keypoints[pair]) for pair in new.values())
        self._known.update(zip(new, compute_each(likeness, pictures, len(new), "Verifying copies"), strict=True))
        return [self._are_copies(pair, *self._known[name]) for name, pair in zip(names, pairs, strict=True)]

    def _are_copies(self, pair: list[int], agreement: float, correlation: float) -> bool:
        if not _LEAST_AGREEMENT < agreement <= CERTAIN:
            return agreement > CERTAIN
        room = min(map(self._room, pair))
        in_place = correlation > max(1 - _FRAME_SLACK * room**2, _LEAST_FRAME_CORRELATION)
        return in_place or agreement > 1 - _COPY_SLACK * room

    def _room(self, image: int) -> float:
        """One less the image's correlation with its unrelated look-alikes. On a shared template, it is near 0.

        These are taken from other classes, since the image's own may be mostly one recording.
        """
        sketches, labels = self._sample
        alike = np.sort((sketches @ self._sketch(image))[labels != self.labels[image]])
        return 1 - max(alike[len(alike) * _LOOK_ALIKE_PERCENTILE // 100], 0) if len(alike) else 1

    @functools.cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The sketches and the labels of some images, taken from each class in turn."""
        places = pd.Series(self.labels).groupby(self.labels).cumcount().to_numpy()
        images = np.argsort(places, kind="stable")[:_SAMPLE]
        return np.array([self._sketch(image) for image in images]), self.labels[images]

    def _sketch(self, image: int) -> np.ndarray:
        return sketch_of(picture_of(self._signatures[image])).ravel()
