"""Label tables: CSV, TSV, text, workbooks or Parquet, with a row per image, finding, folder or patient."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from study.config.sections import DataSpec
from study.data.faults import Fault
from study.data.readers.columns import Table, cell, known
from study.data.readers.folders import folder_labels, folder_sides, read_folders
from study.data.readers.headings import is_corner
from study.data.readers.image_list import NO_FINDING, ImageList, Row, label_of, side_of
from study.data.readers.labels import spellings
from study.data.readers.links import Link
from study.data.readers.locator import Locator
from study.data.readers.table_choice import choose_tables
from study.data.readers.table_columns import further_columns
from study.data.readers.table_patients import add_patients
from study.data.readers.ticks import meaning
from study.data.readers.tree import Tree
from study.data.summary import Finding

_QUOTED = "(?:'[^']*'|\"[^\"]*\")"


def read_tables(tree: Tree, files: list[str], spec: DataSpec) -> ImageList | None:
    locator = Locator(tree, ImageList("label table", tree.root), spec)
    if (choice := choose_tables(locator, files, spec)) is None:
        return None
    listed: ImageList | None
    if choice.labelled:
        main, listed = choice.labelled, _with_own_labels(locator, choice.labelled, spec)
    elif main := [link for link in choice.links if link.groups]:
        listed = _with_folder_labels(locator, main, spec)
    else:
        listed = read_folders(tree, [], spec)
    if listed is None:
        return None
    if main:
        add_patients(listed, main, choice.links, from_folders="patient" not in spec.columns)
    _add_sources(listed, [link for link in choice.links if link not in main])
    if spec.columns.get("split", True):
        _add_sides(listed, choice.links, main)
    listed.columns = further_columns(choice.links)
    if choice.unused:
        message = f"Tables that give no labels or patients of these images, not used: {choice.unused}."
        listed.findings.append(Finding("unused_tables", "warning", message, choice.unused))
    return listed


def _with_own_labels(locator: Locator, links: list[Link], spec: DataSpec) -> ImageList:
    skipped = sum(_add_rows(link, locator) for link in links)
    listed = locator.finish()
    listed.note("unsure", skipped, f"Images with a blank or uncertain finding, left out: {skipped:,}.")
    labels = {row.label for row in listed.entries}
    has_ticks = any(len(link.labels) > 1 for link in links)
    if has_ticks and "label" not in spec.columns:
        listed.note("one_hot", 1, "The table's 0/1 columns are taken for the classes. data.columns.label overrules it.")
    listed.multilabel = any("|" in label for label in labels) or (has_ticks and NO_FINDING in labels)
    # A table with boxes has a row for each finding. In any other, rows that disagree are likelier a mistake.
    has_boxes = any(is_corner(heading) for link in links for heading in link.table.header)
    if spec.multilabel or (has_boxes and spec.multilabel is None):
        _gather_findings(listed)
    return listed


def _with_folder_labels(locator: Locator, links: list[Link], spec: DataSpec) -> ImageList:
    """The tables' images or, if those are all of one class, every image."""
    tree, listed = locator.tree, locator.listed
    by_folder = folder_labels(tree.root, tree.images)
    for link in (link for link in links if link.by == "file"):
        _add_rows(link, locator)
    listed.entries = [
        row._replace(label=own.label, official=row.official or own.official)
        if (own := by_folder.get(row.image))
        else row
        for row in listed.entries
    ]
    if len({row.label for row in listed.entries}) < 2 and not tree.named:
        listed.entries = list(by_folder.values())
    listed.note("folder_labels", 1, "The table has no label column, so the folders' names are the labels.")
    return locator.finish()


def _add_rows(link: Link, locator: Locator) -> int:
    """Returns the number of images that data.blank and data.uncertain leave out."""
    table, listed, skipped = link.table, locator.listed, set()
    width, source = len(table.header), table.place("source")
    for line, row in zip(table.lines, table.rows, strict=True):
        name, place = cell(row, link.place), f"{table.name}, row {line}"
        if any(row[width:]):
            locator.refuse(
                place, f"it has {len(row)} cells under {width} headings; quote a cell that holds the delimiter"
            )
            continue
        if not name:
            locator.refuse(place, "it names no image")
            continue
        images = link.images(row)
        if link.by == "file":
            images = locator.only(images, name, place)
        elif not images and link.by == "folder":
            locator.miss(name, place)
        label = _label(table, row, link.labels)
        if isinstance(label, str):
            listed.entries += [Row(image, label, None, link.side(row), known(cell(row, source))) for image in images]
            continue
        locator.passed.update(images)
        if label is None:
            skipped.update(images)
        else:
            listed.faults += [Fault(label.kind, image, f"in {place}, {label.cause}") for image in images]
    return len(skipped)


def _label(table: Table, row: list[str], places: list[int]) -> str | Fault | None:
    """A row's label, or what is wrong with it. None if the study leaves the row out."""
    spec = table.spec
    presence = table.presence if spec.multilabel else None
    if not places or (len(places) == 1 and presence in (None, *places)):
        written = cell(row, places[0]) if places else ""
        if meaning(written) == meaning(written, spec):
            return _with_bars(written, spec)
        return {"present": "1", "absent": "0"}.get(meaning(written, spec) or "")
    if len(places) == 1:
        found = {cell(row, places[0]): meaning(cell(row, presence), spec)}
    else:
        found = {table.header[place]: meaning(cell(row, place), spec) for place in places}
    if "skip" in found.values():
        return None
    for finding, said in found.items():
        if said is None:
            return Fault("unknown label", "", f"{finding} must be 0, 1, -1 or blank")
        if said in ("blank", "uncertain"):
            return Fault("blank label", "", f"{finding} is {said}; set data.{said} to absent, present or skip")
    return label_of(finding for finding, said in found.items() if said == "present")


def _with_bars(written: str, spec: DataSpec) -> str:
    """pandas saves a list of labels as `['a', 'b']`. A semicolon parts labels only if the study expects several."""
    if re.fullmatch(rf"\[\s*({_QUOTED}[\s,]*)*\]", written):
        return label_of(name[1:-1] for name in re.findall(_QUOTED, written))
    return written.replace(";", "|") if spec.multilabel else written


def _gather_findings(listed: ImageList) -> None:
    """Gives each image the findings of all its rows."""
    findings: dict[Row, set[str]] = defaultdict(set)
    for row in listed.entries:
        findings[row._replace(label="")].add(row.label)
    listed.entries = [row._replace(label="|".join(sorted(labels))) for row, labels in findings.items()]
    several = sum(len(labels) > 1 for labels in findings.values())
    listed.multilabel |= several > 0
    message = f"Images whose rows give several findings: {several:,}. `data.multilabel: false` makes them faults."
    listed.note("row_per_finding", several, message)


def _add_sides(listed: ImageList, links: list[Link], main: list[Link]) -> None:
    """For the images that have none: from a column, else from lists such as train.txt, else from their folders."""
    if all(row.official for row in listed.entries):
        return
    cells = (pair for link in links for place in link.table.side_places for pair in link.cells(place))
    sides = _one_each((image, side_of(word)) for image, word in cells)
    if not sides:
        sides = _one_each(pair for link in main for pair in _ticked_sides(link))
    lists = [link for link in links if link not in main and link.by == "file" and link.table.side]
    if not sides and len({link.table.side for link in lists}) > 1:
        sides = _one_each((image, link.table.side) for link in lists for image, _ in link.cells(link.place))
    if not sides and not any(row.official for row in listed.entries):
        sides = {**folder_sides([row.image for row in listed.entries])}
    listed.entries = [row._replace(official=row.official or sides.get(row.image)) for row in listed.entries]


def _ticked_sides(link: Link) -> Iterator[tuple[str, str]]:
    """From the one 0/1 column that is called `Train` or `is_test`, if there is one."""
    sides = {place: side_of(heading.removeprefix("is")) for place, heading in enumerate(link.table.headings)}
    places = [place for place, side in sides.items() if side]
    if len(places) == 1 and {meaning(value) for value in link.table.column(places[0])} == {"present", "absent"}:
        side = str(sides[places[0]])
        other = "test" if side == "train" else "train"
        yield from ((image, side if meaning(value) == "present" else other) for image, value in link.cells(places[0]))


def _add_sources(listed: ImageList, others: list[Link]) -> None:
    sources = _one_each(pair for link in others for p in link.table.places("source")[:1] for pair in link.cells(p))
    rows = [(row, row.source or sources.get(row.image) or "") for row in listed.entries]
    spelled = spellings(Counter(source for _, source in rows if source))
    listed.entries = [row._replace(source=spelled.get(source.casefold())) for row, source in rows]


def _one_each(pairs: Iterable[tuple[str, str | None]]) -> dict[str, str | None]:
    """Nothing, if an image has two values, as it has in the lists of several folds."""
    distinct = set(pairs)
    return dict(distinct) if len(dict(distinct)) == len(distinct) else {}
