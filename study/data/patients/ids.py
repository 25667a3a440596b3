"""Ids, and the sets of rows that share them. As in the audit, an array names each row's set by its first row."""

import re
import unicodedata

import numpy as np
import pandas as pd

from study.data.audit.duplicates import first_of, merge

_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0+")
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
_GAP = re.compile(r"[\W_]+")
_NEEDLESS_GAP = re.compile(r"(?<!\d)-|-(?!\d)")


def canonical(written: str) -> str:
    """One spelling for `0007`, `7` and `7.0`, and one for `P7` and `p-07`. `1-23` and `12-3` stay apart."""
    text = unicodedata.normalize("NFKC", written).casefold().strip()
    if whole := _WHOLE_NUMBER.fullmatch(text):
        text = whole[1]
    return _NEEDLESS_GAP.sub("", _GAP.sub("-", _LEADING_ZEROS.sub("", text))) or text


def canonical_ids(written: pd.Series) -> pd.Series:
    """Blank ids become missing."""
    spellings = {text: canonical(text) or None for text in written.dropna().unique()}
    return written.map(spellings).astype("str")


def no_ids(index: pd.Index) -> pd.Series:
    return pd.Series(index=index, dtype="str")


def joined(first: np.ndarray, *columns: pd.Series) -> np.ndarray:
    """The sets `first`, joined wherever two rows have the same value in a column. Missing values join nothing."""
    for column in columns:
        codes = pd.factorize(column)[0]
        rows = np.flatnonzero(codes >= 0)
        first = merge(first, rows, rows[first_of(codes[rows])])
    return first


def is_shared(*columns: pd.Series) -> pd.Series:
    """Whether another row has the same values in all the columns."""
    return pd.concat(columns, axis=1, ignore_index=True).duplicated(keep=False) & columns[0].notna()


def distinct(values: pd.Series, *within: pd.Series) -> pd.Series:
    """For each row, the number of different values among the rows that agree with it in `within`."""
    return values.groupby(list(within)).transform("nunique").fillna(0)
