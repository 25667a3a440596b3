"""Which images must stay together in a split: a patient's, and copies of one picture."""

import numpy as np
import pandas as pd

from study.base.hashing import digest
from study.base.source_code import code_digest
from study.data.audit.duplicates import first_of, has_copy, likeness, merge, near_duplicates
from study.data.survey import Survey
from study.store.cache import Arrays, Cache

# A chain is taken for a template if it is longer than this, and holds most of a class or many patients.
_LONG_CHAIN, _MOST, _MANY_PATIENTS = 15, 0.8, 10
# Unless its images are as alike as this on average: then they are copies of one picture.
_SAME = 0.98


def find_groups(images: pd.DataFrame, survey: Survey, cache: Cache, near_copies: bool = True) -> Arrays:
    """`exact`, `near` and `group` name each image's set by its first row; each kind of set includes the one before.

    `templated` marks the images that were compared without a template that they share.
    """
    labels, patients = pd.factorize(images["label"])[0], pd.factorize(images["patient"])[0]
    rows, class_sizes = np.arange(len(images)), np.bincount(labels)

    def sprawls(chain: np.ndarray) -> bool:
        if len(chain) <= _LONG_CHAIN or likeness(survey.signature[chain[:1000]]) > _SAME:
            return False
        share = np.bincount(labels[chain], minlength=len(class_sizes)) / np.maximum(class_sizes, _LONG_CHAIN)
        return bool(share.max() > _MOST or len(np.unique(patients[chain])) > _MANY_PATIENTS)

    def work_out() -> Arrays:
        # A named patient holds their own recordings together.
        near, templated = rows, np.zeros(len(rows), bool)
        if near_copies:
            near, templated = near_duplicates(survey.signature, sprawls, np.where(patients < 0, labels, -1))
        exact = first_of(survey.content)
        near = merge(near, rows, exact)
        named = rows[patients >= 0]
        group = merge(near, named, named[first_of(patients[named])])
        return {"exact": exact, "near": near, "group": group, "templated": templated}

    return cache.remember(digest(survey.content, labels, patients, near_copies, code_digest(__name__)), work_out)


def find_copies_of(others: Survey, among: Survey, cache: Cache) -> np.ndarray:
    """A mask of the images `among` that are exact or near copies of one of `others`."""

    def search() -> Arrays:
        return {"is_copy": np.isin(among.content, others.content) | has_copy(among.signature, others.signature)}

    return cache.remember(digest(among.content, others.content, code_digest(__name__)), search)["is_copy"]
