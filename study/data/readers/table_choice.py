"""Which of a folder's tables hold the labels, which add to them, and which must stop the run."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath

from study.config.sections import DataSpec
from study.data.readers.columns import Table, open_tables, stated
from study.data.readers.folders import folder_labels
from study.data.readers.headings import PERSON, UNNAMED, group_rank, plain
from study.data.readers.image_list import side_in
from study.data.readers.links import Link, link_tables
from study.data.readers.locator import Locator
from study.data.readers.sheets import HEADER_WITHIN, TEXT_SUFFIXES, first_words
from study.data.readers.tree import IMAGE_SUFFIXES, TABLE_SUFFIXES
from study.errors import StudyError, suggestion

_ASIDE = re.compile(
    "submission|dictionary|codebook|readme|licen[cs]e|^(sample|example|template)(predictions?|solutions?|outputs?)?$"
)
_ONLY_LABELS = re.compile("(train|training|test|val|valid|all)?labels?")
# More files of one type in a folder are notes on single images, such as their outlines.
_MOST_FILES = 30


@dataclass(frozen=True)
class Choice:
    """With nothing `labelled`, the folders hold the labels. `links` are all the tables that are about the images."""

    labelled: list[Link]
    links: list[Link]
    unused: int


def choose_tables(locator: Locator, files: list[str], spec: DataSpec) -> Choice | None:
    tree = locator.tree
    own = [file for file in files if _is_table(file)] if tree.named else _likely(files)
    if not own:
        return None
    tables, broken = _open(locator, own, spec)
    if tree.named and broken:
        raise next(iter(broken.values()))
    links = link_tables(tables, locator)
    if tree.named and not _has_patients(links, spec):
        beside, broken = _open(locator, _likely([file for file in tree.beside if file not in own]), spec)
        if tree.walked or any(table.group_places(None) for table in beside):
            tables += beside
            links = link_tables(tables, locator)
    linked = {link.table for link in links}
    # Most text files are prose.
    tables = [table for table in tables if table in linked or tree.named or not _is_text(table.file)]
    broken = {file: error for file, error in broken.items() if not _is_text(file) or _names_images(locator, file)}
    if not tables and not broken:
        return None
    try:
        labelled = _labelled([link for link in links if link.table.file in own])
        for file, error in broken.items():
            if _is_needed(locator, file, labelled, links, spec):
                raise error
        _require_stated(tables, spec)
        if not labelled:
            _require_folders(locator, [table for table in tables if table.file in own], links, [*broken.values()])
    except StudyError as error:
        if tree.named or not folder_labels(tree.root, tree.images):
            raise
        raise StudyError(f"{error} To take the folders' names as the labels, set data.table to none.") from None
    if labelled and not tree.named:
        _require_every_split(labelled, links)
    used = {link.table.file for link in links if link in labelled or _adds_something(link)}
    unused = {table.file for table in tables} - used | set(broken)
    return Choice(labelled, links, len(unused.intersection(own)))


def _adds_something(link: Link) -> bool:
    table = link.table
    return bool(link.groups or table.side or table.side_places or table.places("source"))


def _is_table(file: str) -> bool:
    return file.lower().endswith((*TABLE_SUFFIXES, ".txt"))


def _is_text(file: str) -> bool:
    return file.lower().endswith(".txt")


def _stem(file: str) -> str:
    return plain(PurePosixPath(file.removesuffix(".gz")).stem)


def _likely(files: list[str]) -> list[str]:
    kinds = {file: (PurePosixPath(file).parent, PurePosixPath(file).suffix) for file in files if _is_table(file)}
    counts = Counter(kinds.values())
    return [file for file, kind in kinds.items() if counts[kind] <= _MOST_FILES and not _ASIDE.search(_stem(file))]


def _open(locator: Locator, files: list[str], spec: DataSpec) -> tuple[list[Table], dict[str, StudyError]]:
    tables, broken = [], {}
    for file in files:
        try:
            tables += open_tables(locator, file, spec)
        except StudyError as error:
            broken[file] = error
    return tables, broken


def _has_patients(links: list[Link], spec: DataSpec) -> bool:
    """Whether no other table can add them. A study may turn them off."""
    is_off = "patient" in spec.columns and not stated(spec, "patient")
    return is_off or any(rank == PERSON for link in links for rank, _ in link.groups)


def _labelled(links: list[Link]) -> list[Link]:
    """Labels of single images come before those of folders or patients."""
    by_file = [link for link in links if link.by == "file" and link.labels]
    labelled = by_file or [link for link in links if link.labels]
    sides = [link.table.side for link in labelled]
    if len(labelled) > 1 and not (all(sides) and len(set(sides)) == len(sides)):
        labelled = _parts_of_one(labelled)
    if labelled and not any(link.table.rows for link in labelled):
        raise StudyError(f"{labelled[0].table.name} must have a row for each image, and has only its header.")
    return labelled


def _parts_of_one(links: list[Link]) -> list[Link]:
    """Tables with the same columns may divide the images between them, or repeat one table, whole or split by split."""
    if len({tuple(link.table.headings[place] for place in link.labels) for link in links}) == 1:
        said = {
            link: {(place, *pair) for place, own in enumerate(link.labels) for pair in link.cells(own)}
            for link in links
        }
        whole = max(links, key=lambda link: (len(said[link]), -link.table.file.count("/")))
        if all(said[link] == said[whole] or (link.table.side and said[link] < said[whole]) for link in links):
            return [whole]
        images = [image for link in links for image in {image for _, image, _ in said[link]}]
        if len(set(images)) == len(images) and len({tuple(link.table.headings) for link in links}) == 1:
            return links
    names = ", ".join(link.table.name for link in links[:20])
    raise StudyError(f"The data must have one label table, or one per split, and has {names}; name one as data.table.")


def _mentions_images(locator: Locator, table: Table) -> bool:
    """Within longer cells too, such as a list of each patient's files."""
    names = {name for row in table.rows[:HEADER_WITHIN] for text in row for name in re.findall(r"[\w.-]+", text)}
    return sum(bool(locator.files(name, table.file)) for name in names if name.lower().endswith(IMAGE_SUFFIXES)) > 2


def _names_images(locator: Locator, file: str) -> bool:
    words = first_words(locator.tree.path(file))
    return sum(bool(locator.files(word, file) or locator.groups(word)) for word in words if not word.isalpha()) > 1


def _is_needed(locator: Locator, file: str, labelled: list[Link], links: list[Link], spec: DataSpec) -> bool:
    """Whether a file that cannot be read may hold labels or patients that no other gives."""
    tree = locator.tree
    is_opaque = not file.lower().endswith(TEXT_SUFFIXES) or file.lower().endswith(".gz")
    if not labelled:
        return is_opaque or bool(_ONLY_LABELS.fullmatch(_stem(file))) or _names_images(locator, file)
    sides = [link.table.side for link in labelled]
    if not tree.named and all(sides) and side_in(file) not in (None, *sides):
        return True
    if _has_patients(links, spec):
        return False
    if is_opaque:
        return not tree.named
    return any(group_rank(word) is not None for word in first_words(tree.path(file))) and _names_images(locator, file)


def _require_stated(tables: list[Table], spec: DataSpec) -> None:
    for role in spec.columns:
        names = stated(spec, role)
        if not names or not tables or any(table.places(role) for table in tables):
            continue
        table = max(tables, key=lambda table: sum(plain(name) in table.headings for name in names))
        name = next(name for name in names if plain(name) not in table.headings)
        headings = [heading for table in tables for heading in table.header if heading]
        where = " or ".join(table.name for table in tables[:5])
        raise StudyError(f"data.columns.{role} must be a column of {where}, not {name!r}{suggestion(name, headings)}")


def _require_folders(locator: Locator, tables: list[Table], links: list[Link], broken: list[StudyError]) -> None:
    """No table has labels. The folders may stand in, unless a table is about the images and is not understood."""
    tree = locator.tree
    classes = {image: row.label for image, row in folder_labels(tree.root, tree.images).items()}
    by_table = {link.table: link for link in links}
    for table in sorted(tables, key=lambda table: (table not in by_table, table.side == "test", -len(table.header))):
        link = by_table.get(table)
        is_meant = tree.named or _ONLY_LABELS.fullmatch(_stem(table.file)) or stated(table.spec, "label")
        if link is None:
            is_understood = any(other.table.file == table.file for other in links)
            has_many_labels = any(2 * len(table.values(p)) < len(table.rows) for p in table.places("label"))
            is_about_cases = (has_many_labels and table.group_places(None)) or _mentions_images(locator, table)
            if not is_understood and (is_meant or is_about_cases or not classes):
                raise broken[0] if broken else table.lacks("label" if table.places("image") else "image")
        elif not classes or (
            all(rank == UNNAMED for rank, _ in link.groups) and (is_meant or _may_hold_labels(link, classes))
        ):
            raise table.lacks("label", link.place)
    if broken and not classes:
        raise broken[0]


def _may_hold_labels(link: Link, classes: dict[str, str]) -> bool:
    """Publishers describe each class folder in a table of its own, which cannot tell the classes apart."""
    named = {classes.get(image) for image, _ in link.cells(link.place)}
    return len(named) != 1 and bool(link.table.unexplained(link.place))


def _require_every_split(labelled: list[Link], links: list[Link]) -> None:
    """A test set's table may withhold the labels, but must not have them under another heading."""
    sides = [link.table.side for link in labelled]
    usual = {heading for link in links if link.table.side in sides for heading in link.table.headings}
    for link in links if all(sides) else ():
        is_left_out = link.by == "file" and link.table.side not in (None, *sides)
        if is_left_out and set(map(plain, link.table.unexplained(link.place))) - usual:
            raise link.table.lacks("label", link.place)
