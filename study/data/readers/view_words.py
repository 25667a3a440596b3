"""The words in a path, in lower case, that tell one patient's images apart: sides, views, visits and slices."""

import re

PIECES = "slice|frame|patch|tile|cell|roi"
_OCCASIONS = "visit|session|ses|view|day|week|month|time(?:point)?|tp|zoom|mag"
VISITS = f"{_OCCASIONS}|study|series|scan|exam|run|seq|level|page"
_SIDES = "left|right|od|os|le|re|l|r"
_VIEWS = (
    "[lr]?cc|[lr]?mlo|ap|pa|lat|lateral|frontal|axial|coronal|sagittal|t[12](?:w|ce?|(?=/))|flair|dwi|adc|arterial|venous"
    "|pre|post|before|after|baseline|follow[-_ ]?up|clinical|dermoscop(?:y|ic)"
)

START, END = r"(?<![^\W_])", r"(?![^\W_])"
_SIDE_OR_VIEW = re.compile(rf"(?:{START}|(?<=\d))(?:{_SIDES}|{_VIEWS}){END}|{START}(?:{_SIDES})(?=\d+{END})")
_OCCASION = re.compile(rf"{START}(?:(?:{_OCCASIONS}|{PIECES}|image|img)[-_ ]?\d+|\d+x|[tv]\d){END}")
_VIEW_WORD = re.compile(rf"(?:{VISITS}|x)[-_ ]?\d+|eyes?|views?|magnification")


def without_sides(path: str) -> str:
    """A side or a view never tells patients apart."""
    return _SIDE_OR_VIEW.sub("", path)


def without_occasions(path: str) -> str:
    """Less its numbered visits, zooms and slices."""
    return _OCCASION.sub("", path)


def is_view(folder: str) -> bool:
    """Whether a folder is named for a side, a view, a zoom or a visit, and nothing else."""
    rest = _VIEW_WORD.sub("", without_sides(f"{folder.casefold()}/"))
    return not any(map(str.isalnum, without_occasions(rest)))
