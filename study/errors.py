"""Mistakes that the user can mend, worded for them."""

import difflib
from collections.abc import Iterable


class StudyError(Exception):
    """The command line prints its message and no traceback."""


def suggestion(value: object, valid: Iterable[object]) -> str:
    """The end of an error's sentence: the valid name nearest to `value`."""
    by_lower = {str(name).lower(): str(name) for name in valid}
    nearest = difflib.get_close_matches(str(value).lower(), by_lower, n=1, cutoff=0)
    return f"; did you mean {by_lower[nearest[0]]!r}?" if nearest else "."


def require_known(value: object, valid: Iterable[object], rule: str) -> None:
    """Raise "`rule`, not `value`; did you mean …?" unless `value` is one of `valid`."""
    valid = list(valid)
    if value not in valid:
        raise StudyError(f"{rule}, not {value!r}{suggestion(value, valid)}")
