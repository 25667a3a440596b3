"""Errors that the user can fix, and the wording that they share."""

import difflib
from collections.abc import Iterable


class StudyError(Exception):
    """A problem that the user can fix, such as a mistake in a study file or an unreadable image.

    The message states the rule and the offending value. The command line prints it without a traceback, and exits
    with status 2.

    Example:
        >>> try:
        ...     Study.load("covidx_depth_sweep", overrides={"epochs": 0})
        ... except StudyError as error:
        ...     print(error)
        In the parameters of classifier, epochs must be at least 1, not 0.
    """


def suggestion(value: object, valid: Iterable[object]) -> str:
    """The end of an error's sentence: the valid name nearest to `value`."""
    by_lower = {str(name).lower(): str(name) for name in valid}
    nearest = difflib.get_close_matches(str(value)[:200].lower(), by_lower, n=1, cutoff=0)
    return f"; did you mean {by_lower[nearest[0]]!r}?" if nearest else "."


def require_known(value: object, valid: Iterable[object], rule: str) -> None:
    """Raise "`rule`, not `value`; did you mean …?" unless `value` is one of `valid`."""
    valid = list(valid)
    if value not in valid:
        raise StudyError(f"{rule}, not {value!r:.200}{suggestion(value, valid)}")
