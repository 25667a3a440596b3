"""One sheet of a label file: its header, its rows, and the column for each role."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from study.config.sections import DataSpec, Role, choices
from study.data.readers.headings import (
    CASE,
    LESION,
    PERSON,
    UNNAMED,
    USUAL,
    group_rank,
    is_fact,
    is_presence,
    plain,
    usual,
)
from study.data.readers.image_list import side_in, side_of, words
from study.data.readers.labels import BLANKS, tidy, whole
from study.data.readers.locator import Locator
from study.data.readers.names import FEWEST_PATIENTS, are_ids, are_many, is_code, skeleton
from study.data.readers.sheets import HEADER_WITHIN, Cells, read_sheets
from study.data.readers.ticks import are_ticks, is_one_hot
from study.data.readers.tree import IMAGE_SUFFIXES
from study.errors import StudyError

_UNKNOWN = BLANKS | {"unknown", "none"}
_ID = re.compile(r"[^\W\d]+[-_ ]?\d{3,}|[^\W\d]{1,3}[-_]?\d+|0\d{3,}|\d{5,}")


@dataclass(eq=False)
class Table:
    """`lines` has each row's number in the file. A table with no header has the headings 1, 2, 3 and so on."""

    file: str
    sheet: str
    header: list[str]
    rows: Cells
    lines: list[int]
    spec: DataSpec
    has_header: bool = True

    @property
    def name(self) -> str:
        return f"{self.file} ({self.sheet})" if self.sheet else self.file

    @cached_property
    def side(self) -> str | None:
        return side_in(self.sheet) or side_in(self.file)

    @cached_property
    def headings(self) -> list[str]:
        return list(map(plain, self.header))

    def column(self, place: int) -> list[str]:
        return [cell(row, place) for row in self.rows]

    def values(self, place: int) -> Counter[str]:
        """How often each value stands in a column. Blanks and `unknown` are no values."""
        return Counter({value: count for value, count in Counter(self.column(place)).items() if known(value)})

    @cached_property
    def codes(self) -> dict[int, set[str]]:
        """The columns of ids that have letters and digits, each with the ids' skeletons."""
        places = self._places_where(lambda value: is_code(value) or not known(value))
        return {place: codes for place in places if (codes := set(map(skeleton, self.values(place))))}

    @cached_property
    def side_places(self) -> list[int]:
        """The columns that say train, val or test, under whatever heading."""
        if "split" in self.spec.columns or self.places("split"):
            return self.places("split")[:1]
        return self._places_where(lambda value: side_of(value) is not None)

    @cached_property
    def presence(self) -> int | None:
        return next((p for p in self._filled if is_presence(self.header[p]) and are_ticks(self.column(p))), None)

    def places(self, role: Role) -> list[int]:
        """The columns that the study names for a role or, if it names none, those with one of its usual headings."""
        names = list(map(plain, stated(self.spec, role))) if role in self.spec.columns else usual(role)
        if role in self.spec.columns and not set(names) <= set(self.headings):
            return []
        return [place for name in names for place, heading in enumerate(self.headings) if heading == name]

    def place(self, role: Role) -> int | None:
        places = self.places(role)
        self._refuse_rivals(role, [place for place in places if self.headings[place] == self.headings[places[0]]])
        return places[0] if places else None

    def label_places(self, image: int | None) -> list[int]:
        """One column of classes, or several of 0 and 1. Unlabelled test sets come with a column that is blank."""
        places = [place for place in self.places("label") if self.side != "test" or any(self.column(place))]
        if "label" in self.spec.columns:
            repeated = Counter(self.headings[place] for place in places)
            self._refuse_rivals("label", [place for place in places if repeated[self.headings[place]] > 1])
            return places
        if places:
            places = [place for place in places if self.headings[place] == "label"] or places
            if not self._are_synonyms(places):
                self._refuse_rivals("label", places)
            return places[:1]
        if len(ticks := self.tick_places(image)) > 1 and is_one_hot([self.column(place) for place in ticks]):
            return ticks
        if self.has_header:
            return []
        explained = {image, *self.side_places, *(place for _, place in self.group_places(image))}
        if len(others := [place for place in self._filled if place not in explained]) != 1:
            return []
        values = self.values(others[0])
        return others if len(values) < len(self.rows) and not are_ids(values) else []

    def tick_places(self, image: int | None) -> list[int]:
        return [
            place
            for place in self._filled
            if place != image
            and not (is_fact(self.header[place]) or side_of(self.header[place]))
            and are_ticks(cell(row, place) for row in self.rows)
        ]

    def group_places(self, image: int | None) -> list[tuple[int, int]]:
        """The rank and place of each column that groups images as patients do."""
        if "patient" in self.spec.columns:
            return [] if (own := self.place("patient")) is None else [(PERSON, own)]
        if not self.has_header:
            return [(CASE, place) for place in self._filled if place != image and self._holds_patients(place)]
        found = []
        for place, heading in enumerate(self.header):
            if (rank := group_rank(heading)) is None or place in self.places("label"):
                continue
            values = self.values(place)
            can_be = are_many(len(values), values.total())
            does_group = place != image and len(values) < values.total()
            if values and (rank == PERSON or (can_be and (rank in (CASE, LESION) or does_group))):
                found.append((rank, place))
        self._refuse_rivals("patient", [p for _, p in found if self.headings.count(self.headings[p]) > 1])
        return found or [(UNNAMED, place) for place in self._filled if place != image and self._holds_ids(place)][:1]

    def unexplained(self, image: int | None) -> list[str]:
        """The headings of the columns that could hold classes or patients, since their values repeat."""
        explained = {image, *self.side_places, *self.places("source")}
        return [
            self.header[place]
            for place in self._filled
            if place not in explained
            and not is_fact(self.header[place])
            and 1 < len(values := self.values(place)) < values.total()
        ]

    def lacks(self, role: Role, image: int | None = None) -> StudyError:
        if self.has_header:
            found = f"its headings are {_listed(self.header) or 'none'}. Call the column {role!r}, or name it"
        else:
            found = "it has no header. Give the column's number, counted from 1,"
        advice = f"{found} in the study as data.columns.{role}"
        if role == "label" and len(ticks := self.tick_places(image)) > 1:
            advice += f", which may list columns of findings: [{_listed([self.header[place] for place in ticks])}]"
        return StudyError(f"{self.name} must have a column for the {role}, and {advice}.")

    @cached_property
    def _filled(self) -> list[int]:
        """The columns that have a value. A stray cell far to the right adds thousands that have none."""
        return sorted({place for row in self.rows for place, value in enumerate(row[: len(self.header)]) if value})

    def _places_where(self, holds: Callable[[str], bool]) -> list[int]:
        return [p for p in self._filled if all(holds(value) for row in self.rows if (value := cell(row, p)))]

    def _are_synonyms(self, places: list[int]) -> bool:
        """Whether the columns divide the rows alike, as the classes' names and their numbers do."""
        rows = {tuple(cell(row, place) for place in places) for row in self.rows}
        return len(rows) > 1 and all(len(set(column)) == len(rows) for column in zip(*rows, strict=True))

    def _holds_patients(self, place: int) -> bool:
        """With no heading, numbers may be ages or corners of boxes, unless the file is named for its patients."""
        values = self.values(place)
        is_named = any(group_rank(word) == PERSON for word in words(self.file.rpartition("/")[2]))
        is_label = place in self.places("label")
        return (
            not is_label
            and len(values) < values.total()
            and (is_named or all(map(is_code, values)))
            and are_ids(values)
        )

    def _holds_ids(self, place: int) -> bool:
        """Whether a column with an unknown heading has many codes, such as `K20417`, that each stand on a few rows."""
        is_explained = is_fact(self.header[place]) or place in (*self.places("label"), *self.places("source"))
        if is_explained or not all(_ID.fullmatch(value) for row in self.rows if (value := known(cell(row, place)))):
            return False
        values = self.values(place)
        return FEWEST_PATIENTS <= len(values) < values.total() < len(values) ** 2

    def _refuse_rivals(self, role: Role, places: list[int]) -> None:
        if len(places) > 1:
            both = " and ".join(repr(self.header[place]) for place in places[:12])
            raise StudyError(
                f"{self.name} has several columns for the {role}, {both}; name one as data.columns.{role}."
            )


def cell(row: list[str], place: int | None) -> str:
    return row[place] if place is not None and place < len(row) else ""


def known(value: str) -> str | None:
    return None if (text := tidy(value)).casefold() in _UNKNOWN else whole(text)


def stated(spec: DataSpec, role: Role) -> list[str]:
    return choices(spec.columns.get(role) or [])


def open_tables(locator: Locator, file: str, spec: DataSpec) -> list[Table]:
    """A table for each sheet of the file."""
    wanted = [{*usual(role), *map(plain, stated(spec, role))} for role in (*USUAL, "patient")]

    def rate(row: list[str]) -> int:
        headings = set(map(plain, row))
        return sum(not headings.isdisjoint(names) for names in wanted) + any(group_rank(c) == PERSON for c in row)

    def is_data(row: list[str]) -> bool:
        if any(map(is_file_name, row)):
            return True
        return not rate(row) and any(locator.files(value, file) or locator.groups(value) for value in row if value)

    sheets = read_sheets(locator.tree.path(file), rate)
    return [_table(file, sheet, cells, spec, rate, is_data) for sheet, cells in sheets.items()]


def _table(
    file: str,
    sheet: str,
    cells: Cells,
    spec: DataSpec,
    rate: Callable[[list[str]], int],
    is_data: Callable[[list[str]], bool],
) -> Table:
    top = cells[:HEADER_WITHIN] or [[]]
    # A header stands above every image, even if a row below it has more cells or a label such as `patient`.
    first_image = next((n for n, row in enumerate(top) if any(map(is_file_name, row))), len(top))
    start = max(range(max(first_image, 1)), key=lambda n: (rate(top[n]), sum(map(bool, top[n]))))
    header = top[start]
    is_title = first_image < len(top) and not rate(header) and sum(map(bool, header)) < min(len(top[first_image]), 2)
    if is_title or is_data(header):
        start = first_image if is_title else next(n for n, row in enumerate(top) if is_data(row))
        header, has_header = [str(n + 1) for n in range(max(map(len, top)))], False
    else:
        start, has_header = start + 1, True
    lines = [n + 1 for n in range(start, len(cells)) if any(cells[n]) and not (has_header and cells[n] == header)]
    return Table(file, sheet, header, [cells[line - 1] for line in lines], lines, spec, has_header)


def is_file_name(value: str) -> bool:
    return value.lower().endswith(IMAGE_SUFFIXES) and not re.search(r"(^|[\s*])\.\w+$", value)


def _listed(headings: list[str]) -> str:
    return ", ".join(repr(heading[:40]) for heading in [*filter(None, headings)][:20])
