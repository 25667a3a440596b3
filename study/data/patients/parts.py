"""Cuts paths into words and numbers, and tells from its spelling what each may stand for."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

import pandas as pd

from study.data.patients.ids import canonical
from study.data.readers.image_list import side_of

Kind = Literal["patient", "long", "code", "word", "visit", "piece", "batch"]

PIECES = "slice|frame|patch|tile|cell|roi"
_PATIENTS = "patient|person|subject|subj|participant|paciente|donor|volunteer|mrn|pid"
# These may also be a page, a part or a patch, so they count only where the place in the path agrees.
_MAYBE_PATIENTS = "pat|pt|p|sub|case|id"
_VISITS = "study|series|scan|exam|visit|session|ses|view|day|week|month|time|tp|run|seq|zoom|mag|level|page"
_SOURCES = "site|hospital|cent(?:er|re)|source|dataset|cohort|fold|class|grade|stage|label"
_FOLDERS = "images|batch|part|set|subset|shard|chunk|folder|disk|split"
_SIDES = "left|right|od|os|l|r"
_VIEWS = "[lr]?cc|[lr]?mlo|ap|pa|lat|lateral|frontal|axial|coronal|sagittal|t[12]w|t1ce|flair|pre|post|before|after"

_START, _END, _LETTER = r"(?<![^\W_])", r"(?![^\W_])", r"[^\W\d_]"
_SIDE_OR_VIEW = re.compile(
    rf"{_START}(?:{_SIDES}|{_VIEWS}){_END}|(?<=\d)(?:{_SIDES}){_END}|{_START}(?:{_SIDES})(?=\d+{_END})"
)
_NAMED_PATIENT = re.compile(
    rf"(?<!{_LETTER})(?:{_PATIENTS})(?:[-_ ]?(?:id|no|nr|number))?"
    rf"(?:[-_ (#.]*(?:(?=\d*[a-f])(?=[a-f]*\d)[a-f\d]{{6,}}{_END}|[a-z]{{0,3}}\d+)|[-_ ][a-z]{_END})"
    rf"|{_START}(?:tcga[-_][a-z\d]{{2}}[-_][a-z\d]{{4}}|\d{{3}}_s_\d{{4}}){_END}"  # TCGA's and ADNI's ids.
)
_DATE = r"(?:19|20)\d\d(?P<gap>[-_.]?)(?:0[1-9]|1[0-2])(?P=gap)(?:0[1-9]|[12]\d|3[01])"
_TIME = r"[-_ t]?[0-2]\d[-_.]?[0-5]\d[-_.]?[0-5]\d"
# Letters and digits that run on are one code, as in a hash, unless what follows the number is a known word.
_NUMBER_ENDS = rf"(?={_END}|[a-z]{_END}|{PIECES}|{_VISITS}|left|right|image|img)"
_PART = re.compile(
    rf"(?P<uuid>[a-f\d]{{8}}(?:-[a-f\d]{{4}}){{3}}-[a-f\d]{{12}})"
    rf"|(?P<uid>\d+(?:\.\d+){{5,}})"
    rf"|(?P<date>{_DATE})(?:{_TIME})?{_END}"
    rf"|(?P<patient>(?:{_MAYBE_PATIENTS})[-_ ]?\d+)(?:{_NUMBER_ENDS}|(?=[a-z]\d{{1,3}}{_END}))"
    rf"|(?P<piece>(?:{PIECES}|row|col|idx|[xyz])[-_ =]?\d+){_NUMBER_ENDS}"
    rf"|(?P<visit>(?:{_VISITS})[-_ ]?\d+|\d+x\d*){_END}"
    rf"|(?P<source>(?:{_SOURCES})[-_ ]?\d{{1,3}}){_END}"
    rf"|(?P<folder>^(?:{_FOLDERS})[-_ ]?\d{{1,3}}/)"
    rf"|(?P<code>{_LETTER}*\d+{_NUMBER_ENDS}|{_LETTER}*\d[^\W_]*)"
    rf"|(?P<word>{_LETTER}+)"
)
_KINDS: dict[str, Kind] = {
    "uuid": "long",
    "uid": "visit",
    "date": "visit",
    "patient": "patient",
    "piece": "piece",
    "visit": "visit",
    "source": "batch",
    "folder": "batch",
    "code": "code",
    "word": "word",
}
_LONG = re.compile(r"(?:\D*\d){5}|(?=.*\d)[a-f\d]{8}")
_NUMBER_SLOT = 1000


class Part(NamedTuple):
    """`text` is as written and `value` is canonical. It lies in `name`, a file's or a folder's, from `start`."""

    value: str
    kind: Kind
    text: str
    name: str
    start: int


def without_sides(path: str) -> str:
    """A side or a view never tells patients apart."""
    return _SIDE_OR_VIEW.sub("", path)


def named_patient(path: str) -> str | None:
    """The innermost id that says what it is, such as `patient_004`."""
    found = _NAMED_PATIENT.findall(path)
    return canonical(found[-1]) if found else None


def levels(paths: pd.Series, classes: set[str]) -> Iterator[pd.DataFrame]:
    """The paths' parts from the outermost inwards, a table at a time: the first numbers of all paths are one level.

    Words are levels between the numbers, so that a class whose name has more words stays in step with the others.
    A table is indexed as `paths` is. It has the fields of `Part`; `offset`, the place of the name in the path; and
    `last`, true if no other part follows.
    """
    ignored = classes | {word for name in classes for word in re.findall(rf"{_LETTER}+", name)}
    known: dict[str, list[Part]] = {}
    slots: dict[tuple[int, int], list[tuple[int, Part, int, bool]]] = defaultdict(list)
    for row, path in zip(paths.index.tolist(), paths.tolist(), strict=True):
        placed: list[tuple[Part, int]] = []
        for name in re.finditer(r"[^/]+/?", path):
            if name[0] not in known:
                known[name[0]] = _parts(name[0], ignored)
            placed += ((part, name.start()) for part in known[name[0]])
        numbers = words = 0
        for place, (part, offset) in enumerate(placed, 1):
            is_word = part.kind == "word"
            slots[numbers, words if is_word else _NUMBER_SLOT].append((row, part, offset, place == len(placed)))
            numbers, words = (numbers, words + 1) if is_word else (numbers + 1, 0)
    for slot in sorted(slots):
        rows, parts, offsets, last = zip(*slots.pop(slot), strict=True)
        if len({part.value for part in parts}) > 1:
            yield pd.DataFrame(list(parts), index=list(rows)).assign(offset=list(offsets), last=list(last))


def _parts(name: str, ignored: set[str]) -> list[Part]:
    """A folder's name ends in a slash."""
    bare = name.removesuffix("/")
    if bare != name and (side_of(bare) or (bare in ignored and not bare.isdigit())):
        return []
    parts = []
    for match in _PART.finditer(name):
        group = match.lastgroup or "word"
        text, kind = match[group], _KINDS[group]
        if kind == "code" and _LONG.match(text):
            kind = "long"
        if kind != "batch" and not (kind == "word" and text in ignored):
            parts.append(Part(text if kind == "word" else _value(text), kind, text, name, match.start()))
    return parts


def _value(text: str) -> str:
    """Most parts are bare numbers, for which this is several times quicker."""
    return text.lstrip("0") or "0" if text.isascii() and text.isdigit() else canonical(text)
