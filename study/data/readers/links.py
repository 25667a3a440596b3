"""Which images a table's rows are about: they name files or folders, or share a column with a table that does."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from study.data.readers.columns import Table, cell, is_file_name, known
from study.data.readers.headings import ANY_ID, PERSON, group_rank, is_fact, is_id, is_row_number
from study.data.readers.image_list import side_of
from study.data.readers.locator import Locator
from study.data.readers.names import are_many, is_number, skeleton

_SAMPLE = 40


@dataclass(eq=False)
class Link:
    """A table, and the column by which `find` gives a row's images. Several files are a name's rival meanings."""

    table: Table
    place: int
    by: Literal["file", "folder", "key"]
    find: Callable[[str, str | None, str], list[str]]

    @cached_property
    def labels(self) -> list[int]:
        return self.table.label_places(self.place)

    @cached_property
    def groups(self) -> list[tuple[int, int]]:
        return self.table.group_places(self.place)

    @cached_property
    def _split(self) -> int | None:
        return self.table.place("split")

    @cached_property
    def _label(self) -> int | None:
        return next(iter(self.table.places("label")), None)

    def side(self, row: list[str]) -> str | None:
        split = cell(row, self._split)
        return side_of(split) if split else self.table.side

    def images(self, row: list[str]) -> list[str]:
        name = cell(row, self.place)
        return self.find(name, self.side(row), cell(row, self._label)) if name else []

    def cells(self, place: int) -> Iterator[tuple[str, str]]:
        """Each image with its value in a column, if it has one."""
        for row, images in zip(self.table.rows, self.clear_images, strict=True):
            if value := known(cell(row, place)):
                yield from ((image, value) for image in images)

    @cached_property
    def clear_images(self) -> list[list[str]]:
        found = map(self.images, self.table.rows)
        return [[] if self.by == "file" and len(images) > 1 else images for images in found]


def link_tables(tables: list[Table], locator: Locator) -> list[Link]:
    links = [link for table in tables if (link := _direct(table, locator))]
    by_file = [link for link in links if link.by == "file"]
    links = [link if link.by == "file" else _finer(link, _by_key(link.table, by_file)) for link in links]
    waiting = [table for table in tables if all(link.table is not table for link in links)]
    # In rounds, so that a table of patients is reached through a table of examinations.
    while joined := [link for table in waiting if (link := _by_key(table, links))]:
        links += joined
        waiting = [table for table in waiting if all(link.table is not table for link in joined)]
    return links


def _finer(by_folder: Link, by_key: Link | None) -> Link:
    """A table of examinations also has patients' numbers, which can match folders of something else by chance."""
    table = by_folder.table
    return by_key if by_key and len(table.values(by_key.place)) > len(table.values(by_folder.place)) else by_folder


def _direct(table: Table, locator: Locator) -> Link | None:
    """By the column that is headed as images are, unless it names none and another does."""

    @cache
    def files(name: str, side: str | None = None, label: str = "") -> list[str]:
        return locator.files(name, table.file, side, label)

    headed = table.place("image")
    if headed is not None and any(map(files, _sample(table, headed))):
        return Link(table, headed, "file", files)
    taken = {*table.places("label"), *table.places("split"), *table.places("source")}
    is_stated = headed is not None and "image" in table.spec.columns
    places = [place for place in range(len(table.header)) if (place == headed if is_stated else place not in taken)]
    candidates = [place for place in places if _holds_names(table, place, locator)]
    if link := _fullest(table, candidates, "file", files) or _fullest(table, candidates, "folder", locator.groups):
        return link
    # Its images are missing, which is reported for each row. A list of a dataset's files has no labels.
    if not table.has_header:
        named = next((place for place in places if is_file_name(cell(table.rows[0], place))), None)
        return Link(table, named, "file", files) if named is not None and table.label_places(named) else None
    return Link(table, headed, "file", files) if headed is not None and table.places("label") else None


def _fullest(table: Table, places: list[int], by: Literal["file", "folder"], find: Callable) -> Link | None:
    """Of the columns that mostly name images, the one with most names. Numbers come last: they match by chance."""
    merits = {}
    for place in places:
        sample = _sample(table, place)
        found = [name for name in sample if find(name)]
        are_words = not all(map(is_number, sample))
        is_certain = are_words and by == "file" and len(found) > 2
        if 2 * len(found) > len(sample) or is_certain:
            merits[place] = (are_words and by == "file", len(set(table.column(place))), len(found))
    return Link(table, max(merits, key=merits.__getitem__), by, find) if merits else None


def _holds_names(table: Table, place: int, locator: Locator) -> bool:
    """Ages and class numbers also match files that are called 1.png, 2.png and so on."""
    if not all(is_number(cell(row, place)) for row in table.rows[:_SAMPLE] if cell(row, place)):
        return True
    if table.has_header and not is_id(table.header[place]):
        return False
    count = len(table.values(place))
    return group_rank(table.header[place]) == PERSON or count**2 > min(len(locator.tree.images), 99)


def _sample(table: Table, place: int) -> list[str]:
    """From the whole length of the column, since a part of a dataset may have been downloaded."""
    rows = table.rows[:: max(len(table.rows) // (10 * _SAMPLE), 1)]
    return [*filter(None, dict.fromkeys(cell(row, place) for row in rows))]


def _by_key(table: Table, links: list[Link]) -> Link | None:
    """By the finest column of ids that it shares with linked tables."""
    patients = max((len(table.values(p)) for rank, p in table.group_places(None) if rank == PERSON), default=0)
    shared = {
        place: partners
        for place, heading in enumerate(table.header)
        if not (is_fact(heading) or is_row_number(heading) or place in table.places("label"))
        and (partners := [(link, own) for link in links if (own := _partner(table, place, link.table)) is not None])
    }
    merits = [(is_id(table.header[place]), len(table.values(place)), place) for place in shared]
    for is_headed, count, place in sorted(merits, reverse=True):
        is_key = is_headed or place in table.codes or count == len(table.rows)
        if not is_key or count < patients or not are_many(count, len(table.rows)):
            continue
        images: dict[str, dict[str, None]] = defaultdict(dict)
        for link, own in shared[place]:
            for image, key in link.cells(own):
                images[skeleton(key)][image] = None
        if 2 * len(images.keys() & set(map(skeleton, table.values(place)))) > min(len(images), count):
            return Link(table, place, "key", _finder(images))
    return None


def _partner(table: Table, place: int, other: Table) -> int | None:
    """The column of `other` with the same heading, else with the same codes, else with another spelling of the id."""
    if table.has_header and table.headings[place] in other.headings:
        return other.headings.index(table.headings[place])
    if codes := table.codes.get(place):
        for own, others in other.codes.items():
            if 2 * len(codes & others) > min(len(codes), len(others)):
                return own
    rank = group_rank(table.header[place])
    if rank in (None, ANY_ID):
        return None
    return next((own for own, heading in enumerate(other.header) if group_rank(heading) == rank), None)


def _finder(images: dict[str, dict[str, None]]) -> Callable[[str, str | None, str], list[str]]:
    return lambda key, side, label: [*images.get(skeleton(key), ())]
