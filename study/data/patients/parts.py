"""Cuts paths into words and numbers, and tells from its spelling what each may stand for."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

import pandas as pd

from study.data.patients.ids import canonical
from study.data.readers.image_list import side_of
from study.data.readers.view_words import END, PIECES, START, VISITS

Kind = Literal["patient", "long", "code", "word", "date", "visit", "piece", "batch"]

_PATIENTS = "patient|person|subject|subj|participant|paciente|donor|volunteer|mrn|pid"
# These may also be a page, a part or a patch, so they count only where the place in the path agrees.
_MAYBE_PATIENTS = "pat|pt|p|sub|case|id"
_SOURCES = "site|hospital|cent(?:er|re)|source|dataset|cohort|fold|class|grade|stage|label|age"
_FOLDERS = "images|batch|part|set|subset|shard|chunk|folder|disk|split"

_LETTER = r"[^\W\d_]"
_BUCKET = re.compile(r"(?<![^/])([^\W_]{1,3})/(?=\1[^\W_]{4})")
_NAMED_PATIENT = re.compile(
    rf"(?<!{_LETTER})(?:{_PATIENTS})(?:[-_ ]?(?:id|no|nr|number))?"
    rf"(?:[-_ (#.]*(?:(?=\d*[a-f])(?=[a-f]*\d)[a-f\d]{{6,}}{END}|[a-z]{{0,3}}\d+)|[-_ ][a-z]{END})"
    rf"|{START}(?:tcga[-_][a-z\d]{{2}}[-_][a-z\d]{{4}}|\d{{3}}_s_\d{{4}}){END}"  # TCGA's and ADNI's ids.
)
_DATE = r"(?:19|20)\d\d(?P<gap>[-_.]?)(?:0[1-9]|1[0-2])(?P=gap)(?:0[1-9]|[12]\d|3[01])"
_TIME = r"[-_ t]?[0-2]\d[-_.]?[0-5]\d[-_.]?[0-5]\d"
_NUMBER_ENDS = rf"(?={END}|[a-z]{END}|{PIECES}|{VISITS}|left|right|image|img)"
_PART = re.compile(
    rf"(?P<uuid>[a-f\d]{{8}}(?:-[a-f\d]{{4}}){{3}}-[a-f\d]{{12}})"
    rf"|(?P<uid>\d+(?:\.\d+){{4,}}\.\d{{5,}}|\d+(?:\.\d+){{5,}})"
    rf"|(?P<date>{_DATE})(?:{_TIME})?{END}"
    rf"|(?P<patient>(?:{_MAYBE_PATIENTS})[-_ ]?\d+)(?:{_NUMBER_ENDS}|(?=[a-z]\d{{1,3}}{END}))"
    rf"|(?P<piece>(?:{PIECES}|row|col|idx|[xyz])[-_ =]?\d+){_NUMBER_ENDS}"
    rf"|(?P<visit>(?:{VISITS})[-_ ]?\d+|\d+x\d*){END}"
    rf"|(?P<source>(?:{_SOURCES})[-_ ]?\d{{1,3}}){END}"
    rf"|(?P<folder>^(?:{_FOLDERS})[-_ ]?\d{{1,3}}/)"
    rf"|(?P<code>{_LETTER}*\d+{_NUMBER_ENDS})"
    rf"|(?P<run>{_LETTER}*\d[^\W_]*)"
    rf"|(?P<word>{_LETTER}+)"
)
_RUN = re.compile(rf"{START}{_LETTER}*\d+{_LETTER}[^\W_]*")
_RUN_PART = re.compile(rf"(?P<patient>(?:{_MAYBE_PATIENTS})\d+)|(?P<code>{_LETTER}*\d+)|(?P<word>{_LETTER}+)")
_INITIALS = re.compile(rf"({_LETTER}{{2,}})\d{{1,3}}")
_KINDS: dict[str, Kind] = {
    "uuid": "long",
    "uid": "visit",
    "date": "date",
    "patient": "patient",
    "piece": "piece",
    "visit": "visit",
    "source": "batch",
    "folder": "batch",
    "code": "code",
    "run": "code",
    "hex": "code",
    "word": "word",
}
_NAME = re.compile(r"[^/]+/?")
_LONG = re.compile(r"(?:\D*\d){5}|(?=.*\d)[a-f\d]{8}")
_HEX = re.compile(r"(?P<hex>[a-f\d]{3,})(?![^\W_]|-[a-f\d]{4}-)")
_NUMBER_SLOT = 1000
# Hashes of four characters or more have no shape as common as this.
_COMMON_SHAPE = 0.05


class Part(NamedTuple):
    """`text` is as written and `value` is canonical. It lies in `name`, a file's or a folder's, from `start`."""

    value: str
    kind: Kind
    text: str
    name: str
    start: int


def without_buckets(paths: pd.Series) -> pd.Series:
    """Large archives file each id under its first few characters, as in `p10/p10000032`."""
    shorter = paths.map(lambda path: _BUCKET.sub("", path)).astype("str")
    return shorter if (shorter != paths).all() else paths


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
    names = {name for path in paths.tolist() for name in _NAME.findall(path)}
    cutter = _Cutter(names, classes)
    known = {name: cutter.parts(name) for name in names}
    slots: dict[tuple[int, int], list[tuple[int, Part, int, bool]]] = defaultdict(list)
    for row, path in zip(paths.index.tolist(), paths.tolist(), strict=True):
        placed = [(part, name.start()) for name in _NAME.finditer(path) for part in known[name[0]]]
        numbers = words = 0
        for place, (part, offset) in enumerate(placed, 1):
            is_word = part.kind == "word"
            slots[numbers, words if is_word else _NUMBER_SLOT].append((row, part, offset, place == len(placed)))
            numbers, words = (numbers, words + 1) if is_word else (numbers + 1, 0)
    for slot in sorted(slots):
        rows, parts, offsets, last = zip(*slots.pop(slot), strict=True)
        if len({part.value for part in parts}) > 1:
            yield pd.DataFrame(list(parts), index=list(rows)).assign(offset=list(offsets), last=list(last))


class _Cutter:
    """Cuts one dataset's names into parts, and passes over the names of its classes."""

    def __init__(self, names: set[str], classes: set[str]) -> None:
        self._ignored = classes | {word for name in classes for word in re.findall(rf"{_LETTER}+", name)}
        # The 19 in `covid-19_4_1` would put that class's numbers out of step with the others'.
        numbered = (re.findall(rf"{_LETTER}+|\d+", name) for name in classes if re.match(rf"{_LETTER}.*\d", name))
        spellings = sorted(("[-_ ]?".join(words) for words in numbered), key=len, reverse=True)
        self._numbered_class = re.compile(rf"{START}(?:{'|'.join(spellings) or '(?!)'}){END}")
        shapes = Counter(map(_shape, {run for name in names for run in _RUN.findall(name)}))
        self._start_in_hex = _start_in_hex([name for name in names if not name.endswith("/")])
        common = max(3, _COMMON_SHAPE * shapes.total())
        self._shapes = {shape for shape, count in shapes.items() if count >= common}

    def parts(self, name: str) -> list[Part]:
        """A folder's name ends in a slash."""
        bare = name.removesuffix("/")
        if bare != name and (side_of(bare) or (bare in self._ignored and not bare.isdigit())):
            return []
        parts = []
        for match in self._matches(self._numbered_class.sub(lambda found: " " * len(found[0]), name)):
            group = match.lastgroup or "word"
            text, kind, start = match[group], _KINDS[group], match.start()
            if kind == "code" and _LONG.match(text):
                kind = "long"
            if kind == "code" and group != "hex" and (initials := _INITIALS.fullmatch(text)):
                parts.append(Part(initials[1], "word", initials[1], name, start))
            parts.append(Part(text if kind == "word" else _value(text), kind, text, name, start))
        return [
            part for part in parts if part.kind != "batch" and (part.kind != "word" or part.text not in self._ignored)
        ]

    def _matches(self, name: str) -> Iterator[re.Match[str]]:
        """Letters and digits that run on are one code, as a hash is, unless many have their shape, as `s02v1` may."""
        first = _HEX.match(name) if self._start_in_hex and not name.endswith("/") else None
        if first:
            yield first
        for match in _PART.finditer(name, first.end() if first else 0):
            if match.lastgroup == "run" and _shape(match[0]) in self._shapes:
                yield from _RUN_PART.finditer(name, *match.span())
            else:
                yield match


def _start_in_hex(names: list[str]) -> bool:
    """Whether the names start with a hexadecimal number. In `e0001a` beside `e00019`, the `a` is no view."""
    starts = [found[0] for name in names if (found := _HEX.match(name))]
    last_letters = {start[-1] for start in starts if start[-1].isalpha()}
    return len(starts) > 0.9 * len(names) and len(last_letters) > 4 and any(start[-1].isdigit() for start in starts)


def _shape(text: str) -> str:
    """Numbers count alike, and so do the letters that end a code such as `mdb005ll`."""
    return re.sub(r"^([^0]+0)[^0]+$", r"\1a", re.sub(r"\d+", "0", text))


def _value(text: str) -> str:
    """Most parts are bare numbers, for which this is several times quicker."""
    return text.lstrip("0") or "0" if text.isascii() and text.isdigit() else canonical(text)
