"""Which images must stay together in a split: a patient's, and copies of one picture."""

import numpy as np
import pandas as pd

from study.base.hashing import digest
from study.base.source_code import code_digest
from study.data.audit.duplicates import first_of, merge
from study.data.survey import Survey
from study.store.cache import Arrays, Cache


def find_groups(images: pd.DataFrame, survey: Survey, cache: Cache, near_copies: bool = True) -> Arrays:
    """`exact`, `near` and `group` name each image's set by its first row; each kind of set includes the one before."""
    labels, patients = pd.factorize(images["label"])[0], pd.factorize(images["patient"])[0]
    rows = np.arange(len(images))

    def search() -> Arrays:
        from study.data.audit.near_copies import join_copies  # OpenCV is slow to import, and a warm load needs none.

        return {"near": join_copies(survey.signature, labels, cache)}

    exact = near = first_of(survey.content)
    if near_copies:
        near = merge(exact, rows, cache.remember(digest(survey.content, labels, code_digest(__name__)), search)["near"])
    named = rows[patients >= 0]
    group = merge(near, named, named[first_of(patients[named])])
    return {"exact": exact, "near": near, "group": group}


def find_copies_of(others: Survey, among: Survey, cache: Cache) -> np.ndarray:
    """A mask of the images `among` that are exact or near copies of one of `others`."""

    def search() -> Arrays:
        from study.data.audit.near_copies import has_copy

        return {"is_copy": np.isin(among.content, others.content) | has_copy(among.signature, others.signature, cache)}

    return cache.remember(digest(among.content, others.content, code_digest(__name__)), search)["is_copy"]
