"""A dataset's groups, and the random order in which a split takes them."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from study.data.dataset import Dataset
from study.errors import StudyError

# Where groups hold several classes, an order can leave a set without one. Another order is then tried.
_ORDERS = 20


def class_members(dataset: Dataset) -> np.ndarray:
    """(images, classes) of bool. Multi-label data gets a last class, for the images that have no label."""
    labels = dataset.labels
    if labels.ndim == 1:
        return labels[:, None] == np.arange(len(dataset.summary.classes))
    return np.column_stack([labels > 0, ~labels.any(1)])


class Groups:
    """The images that a split keeps together. Under the protocol `by_image`, each image is a group of its own."""

    def __init__(self, dataset: Dataset, protocol: str) -> None:
        cases = dataset.cases
        names = cases["image"].to_numpy(object)
        if protocol == "by_image":
            self._group_of = np.arange(len(cases))
            self._unit = "images"
        else:
            self._group_of = pd.factorize(cases["group"])[0]
            self._unit = "groups (a patient's images, or near-identical ones, are one group)"
            names = np.where(cases["patient"].isna(), names, cases["patient"].to_numpy(object))
        # A group is known by one of its patients or images. Its number would change as the dataset grows.
        self._identity = np.full(self._group_of.max() + 1, np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(self._identity, self._group_of, pd.util.hash_array(names, categorize=False))
        self._members = class_members(dataset)
        # A finding of multi-label data may be too rare to be in every set.
        self._required = () if dataset.summary.multilabel else dataset.summary.classes

    def shared(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """A mask of the `rows` whose group has an image among `others`."""
        return np.isin(self._group_of[rows], self._group_of[others])

    def missing_classes(self, rows: np.ndarray) -> list[str]:
        present = self._members[rows].any(0)
        return [name for label, name in enumerate(self._required) if not present[label]]

    def divide(
        self,
        rows: np.ndarray,
        choose: Callable[[np.ndarray], np.ndarray],
        least: list[int],
        seed: list[int],
        goal: str,
        last: np.ndarray | None = None,
    ) -> list[np.ndarray]:
        """The rows of each part. The groups are ordered by a seeded hash, so new ones leave the others' order as it is.

        Args:
            rows: What is to be divided.
            choose: A function of `choosing`, which gives each group's part.
            least: For each part, the fewest groups that it needs of each class.
            seed: Decides the order.
            goal: Names the parts in an error.
            last: Rows whose groups go to the end of the order.
        """
        groups, group_of = np.unique(self._group_of[rows], return_inverse=True)
        sizes = np.column_stack([np.bincount(group_of[held], minlength=len(groups)) for held in self._members[rows].T])
        holds = sizes[:, : len(self._required)] > 0
        for name, count in zip(self._required, holds.sum(0), strict=True):
            if count < sum(least):
                raise StudyError(
                    f"Too few patients or images to make {goal}: each class needs at least {sum(least)} {self._unit}, "
                    f"and {name!r} has {count}; add data, or leave the class out with data.ignore."
                )
        is_last = np.isin(groups, [] if last is None else self._group_of[last])
        for salt in np.random.SeedSequence(seed).generate_state(_ORDERS, np.uint64):
            order = np.lexsort((pd.util.hash_array(self._identity[groups] ^ salt), is_last))
            part_of = np.empty(len(groups), int)
            part_of[order] = choose(sizes[order])
            parts = [part_of == part for part in range(len(least))]
            if all(part.any() and (holds[part].sum(0) >= n).all() for part, n in zip(parts, least, strict=True)):
                return [rows[part[group_of]] for part in parts]
        raise StudyError(
            f"Too few patients or images to make {goal} with every class: there are {len(groups)} {self._unit}."
        )
