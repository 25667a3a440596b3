"""Columns of findings, whose cells say present, absent, uncertain or nothing."""

from collections.abc import Iterable
from functools import lru_cache

from study.config.sections import DataSpec
from study.data.readers.labels import BLANKS, FORMULA_ERRORS, whole

_MEANINGS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x", "present", "positive"), "present"),
    **dict.fromkeys(("0", "false", "no", "n", "absent", "negative"), "absent"),
    **dict.fromkeys(BLANKS - FORMULA_ERRORS, "blank"),
    **dict.fromkeys(("-1", "u", "?", "uncertain"), "uncertain"),
}


def meaning(cell: str, spec: DataSpec | None = None) -> str | None:
    """present, absent, blank or uncertain; for the last two, what `spec` says they mean. None for any other cell."""
    found = _written(cell)
    return (spec and {"blank": spec.blank, "uncertain": spec.uncertain}.get(found or "")) or found


@lru_cache
def _written(cell: str) -> str | None:
    return _MEANINGS.get(whole(cell.lower()))


def are_ticks(cells: Iterable[str]) -> bool:
    seen = set()
    for cell in cells:
        if cell not in seen and meaning(cell) is None:
            return False
        seen.add(cell)
    return any(meaning(cell) != "blank" for cell in seen)


def is_one_hot(columns: list[list[str]]) -> bool:
    """Whether every row has just one of the columns, so that they are the classes of one label."""
    rows = ([meaning(cell) for cell in row] for row in set(zip(*columns, strict=True)))
    return all(row.count("present") == 1 and row.count("absent") == len(row) - 1 for row in rows)
