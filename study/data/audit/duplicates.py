"""Sets of images, as arrays that name each row's set by its first row."""

import numpy as np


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
