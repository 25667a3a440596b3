"""`data.patient_pattern`: the user's own rule for the patient in a path."""

import re

import pandas as pd

from study.errors import StudyError

_EXAMPLE = r"'^(person\d+)_'"


def is_off(pattern: str | None) -> bool:
    return pattern is not None and pattern.casefold() == "none"


def check_pattern(pattern: str | None, images: pd.Series) -> None:
    """Refuses a pattern that cannot give patients, before the time that decoding takes is spent."""
    if pattern is None or is_off(pattern) or images.empty:
        return
    try:
        expression = re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise StudyError(
            f"data.patient_pattern must be a regular expression such as {_EXAMPLE}, and '{pattern}' is not: {error}."
        ) from None
    if not expression.groups:
        raise StudyError(
            f"data.patient_pattern must have the patient's id in parentheses, as {_EXAMPLE} does, "
            f"and '{pattern}' has none."
        )
    if not any(_find(expression, image) for image in images):
        raise StudyError(
            f"data.patient_pattern must match the images' paths, such as {images.iloc[0]!r}, and '{pattern}' finds "
            "an id in none; correct it, or remove it to have the patients inferred."
        )


def patients_by_pattern(pattern: str, images: pd.Series) -> pd.Series:
    expression = re.compile(pattern)
    return pd.Series([_find(expression, image) for image in images.tolist()], images.index, dtype="str")


def _find(expression: re.Pattern[str], image: str) -> str | None:
    """`^` matches at the start of any folder or file name. Only a pattern with a slash tries the whole path first."""
    names = image.split("/")
    starts = range(len(names))
    for start in starts if "/" in expression.pattern else reversed(starts):
        if (match := expression.search("/".join(names[start:]))) and any(match.groups()):
            # Further groups are likelier alternatives, as in `(left|right)`, than more of the id.
            return match.groupdict().get("patient") or next(filter(None, match.groups()))
    return None
