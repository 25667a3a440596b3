"""Finds copies and near-copies among signatures."""

from collections.abc import Callable, Iterator

import numpy as np

from study.base.progress import tracked

THRESHOLD = 0.8

# Every pair is first compared in a random projection. A pair at the threshold lies five deviations above the screen.
_SCREEN_LENGTH, _SCREEN = 96, 0.55
_BLOCK = 2048
_TEMPLATE_ROUNDS = 3
# A recording's frame differs from the next by less than this share of what it differs from any other.
_STEP = 0.75


def near_duplicates(
    signatures: np.ndarray, sprawls: Callable[[np.ndarray], bool], series: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each image, the first row of its cluster of near-copies; and whether a shared background was subtracted.

    Images with a shared background, such as a scanner's frame around a small field, all fall into one cluster. If
    `sprawls` finds a cluster implausibly large, the background is subtracted and its images are clustered again. That
    would split up a recording, whose frames differ by little but noise, so recordings are then joined again. Rows with
    the same number in `series` may be consecutive frames; those with a negative number are not.
    """
    first, templated = _chains(signatures), np.zeros(len(signatures), bool)
    suspects = list(filter(sprawls, members(first)))
    for rounds in range(1, _TEMPLATE_ROUNDS + 1):
        for rows in filter(sprawls, members(first)):
            first[rows] = rows[_chains(_without_template(signatures[rows], rounds))]
            templated[rows] = True
    for rows in suspects:
        first = merge(first, rows, rows[_recordings(signatures[rows], series[rows])])
        unnamed = rows[series[rows] >= 0]
        for scene in (unnamed[own] for own in _scenes(signatures[unnamed])):
            if not sprawls(scene):
                first = merge(first, scene[1:], scene[:-1])
    return first, templated


def has_copy(signatures: np.ndarray, among: np.ndarray) -> np.ndarray:
    found = np.zeros(len(signatures), bool)
    for rows, _ in _pairs(signatures, among):
        found[rows] = True
    return found


def likeness(signatures: np.ndarray) -> float:
    """The mean correlation of all pairs."""
    return float((_unit(signatures).mean(0) ** 2).sum())


def merge(first: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Union-find on whole arrays: `first` names each row's set by its first row, and `left` joins `right`."""
    first = first.copy()
    while (apart := first[left] != first[right]).any():
        left, right = first[left[apart]], first[right[apart]]
        np.minimum.at(first, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(above := first[first], first):
            first = above
    return first


def first_of(values: np.ndarray) -> np.ndarray:
    """For each row, the first with an equal value."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def members(first: np.ndarray) -> list[np.ndarray]:
    """The rows of each set that has several."""
    rows = np.flatnonzero(np.bincount(first)[first] > 1)
    rows = rows[np.argsort(first[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(first[rows])) + 1) if len(rows) else []


def _chains(signatures: np.ndarray, threshold: float = THRESHOLD) -> np.ndarray:
    first = np.arange(len(signatures))
    for left, right in _pairs(signatures, signatures, threshold):
        first = merge(first, left, right)
    return first


def _recordings(signatures: np.ndarray, series: np.ndarray) -> np.ndarray:
    """For each image of a chain, the first row of its recording.

    Order tells frames from different images on a template: only frames resemble their neighbours more than the rest.
    """
    first, filmed, thresholds = np.arange(len(signatures)), np.zeros(len(signatures), bool), []
    for number in np.unique(series[series >= 0]):
        if (threshold := _frame_likeness(signatures[series == number])) is not None:
            filmed |= series == number
            thresholds.append(threshold)
    if len(rows := np.flatnonzero(filmed)):
        first[rows] = rows[_chains(signatures[rows], max(min(thresholds), THRESHOLD))]
    return first


def _scenes(signatures: np.ndarray) -> list[np.ndarray]:
    """The sets, in any order of rows, whose images differ by under half of what two of the chain usually do."""
    return members(_chains(signatures, max(1 - _usual(signatures) / 2, THRESHOLD))) if len(signatures) > 1 else []


def _usual(signatures: np.ndarray) -> float:
    """One less the median correlation of two images."""
    sample = _unit(signatures[:: len(signatures) // _BLOCK + 1])
    return float(1 - np.median((sample @ sample.T)[np.triu_indices(len(sample), 1)]))


def _frame_likeness(signatures: np.ndarray) -> float | None:
    """A correlation midway between that of neighbours and that of any two; None if the order shows no recording."""
    if len(signatures) < 2:
        return None
    steps = 1 - np.concatenate([(unit[1:] * unit[:-1]).sum(1) for unit in map(_unit, _blocks(signatures))])
    usual = _usual(signatures)
    # In a chance order half of the steps at most are short; three standard deviations above that is no chance.
    if (steps < _STEP * usual).sum() < len(steps) / 2 + 1.5 * np.sqrt(len(steps)):
        return None
    return float(1 - (np.median(steps) + usual) / 2)


def _pairs(
    ours: np.ndarray, theirs: np.ndarray, threshold: float = THRESHOLD
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows of each that correlate above the threshold, a block at a time. Within one array, each pair comes once."""
    within = ours is theirs
    short = _projected(ours)
    their_short = short if within else _projected(theirs)
    starts = [(i, j) for i in range(0, len(ours), _BLOCK) for j in range(i * within, len(theirs), _BLOCK)]
    for i, j in tracked(starts, len(starts), "Searching for duplicates"):
        screen = short[i : i + _BLOCK] @ their_short[j : j + _BLOCK].T
        if within and i == j:
            screen = np.triu(screen, 1)
        if len(rows := np.flatnonzero(screen.max(1) > _SCREEN)):
            likely = screen[rows] > _SCREEN
            columns = np.flatnonzero(likely.any(0))
            correlation = _unit(ours[i + rows]) @ _unit(theirs[j + columns]).T
            left, right = np.nonzero((correlation > threshold) & likely[:, columns])
            yield i + rows[left], j + columns[right]


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)


def _blocks(vectors: np.ndarray) -> list[np.ndarray]:
    return np.split(vectors, range(_BLOCK, len(vectors), _BLOCK))


def _projected(signatures: np.ndarray) -> np.ndarray:
    axes, _ = np.linalg.qr(np.random.default_rng(0).standard_normal((signatures.shape[1], _SCREEN_LENGTH), np.float32))
    return np.concatenate([_unit(block @ axes) for block in _blocks(signatures)])


def _without_template(signatures: np.ndarray, rounds: int) -> np.ndarray:
    """Less the leading principal axes: the template, and how it varies as it shifts and scales."""
    sample = _unit(signatures[:: len(signatures) // _BLOCK + 1])
    axes = np.linalg.svd(sample, full_matrices=False)[2][: min(len(sample) // 8, 8 * rounds)]
    return np.concatenate([(block - block @ axes.T @ axes).astype(np.float16) for block in _blocks(signatures)])
