"""Which of another dataset's images are of the study's patients. Ids that were inferred are never compared."""

import numpy as np
import pandas as pd

from study.data.patients.ids import distinct

_PLAIN = r"\D*\d{1,4}"
_NEARLY_ALL = 0.9


def same_patients(ours: pd.DataFrame, theirs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Masks of `ours`: the images of one of their patients, and those whose id is equal only by chance.

    Each table has the columns of `Patients.stated`, and each image's `content`.
    """
    same = ours["study"].isin(theirs["study"].dropna()) | ours["series"].isin(theirs["series"].dropna())
    by_chance = pd.Series(False, ours.index)
    for column in ("patient", "header"):
        for their_column in ("patient", "header"):
            equal = ours[column].isin(theirs[their_column].dropna())
            plain = equal & ours[column].str.fullmatch(_PLAIN)
            if column == their_column == "header":
                is_issued_alike = _issued(ours).isin(_issued(theirs).dropna())
                equal &= is_issued_alike | _lack_an_issuer(ours, theirs)
                plain &= equal & ~is_issued_alike
            pairs = ours.assign(id=ours[column]), theirs.assign(id=theirs[their_column])
            if plain.any() and _are_numbered_apart(*pairs, plain):
                by_chance |= plain
                equal &= ~plain
            same |= equal
    return same.to_numpy(), (by_chance & ~same).to_numpy()


def _issued(ids: pd.DataFrame) -> pd.Series:
    return ids["header"] + " " + ids["issuer"]


def _lack_an_issuer(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.Series:
    """A missing issuer agrees with any."""
    return ours["issuer"].isna() | ours["header"].isin(theirs["header"][theirs["issuer"].isna()])


def _are_numbered_apart(ours: pd.DataFrame, theirs: pd.DataFrame, equal: pd.Series) -> bool:
    """Two datasets that both count from one share ids by chance, unless an image in both has the same id in both."""
    both = pd.concat([ours.assign(side=0), theirs.assign(side=1)], ignore_index=True).dropna(subset="id")
    if (distinct(both["side"], both["content"], both["id"]) > 1).any():
        return False
    return bool(equal.mean() > _NEARLY_ALL or (_counts_from_one(ours["id"]) and _counts_from_one(theirs["id"])))


def _counts_from_one(ids: pd.Series) -> bool:
    numbers = ids[ids.str.fullmatch("[0-9]{1,9}")].astype(int)
    return len(numbers) > 0 and numbers.min() <= 1 and numbers.nunique() >= _NEARLY_ALL * numbers.max()
