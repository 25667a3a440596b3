"""A label table: CSV, TSV, a workbook or Parquet, with a row per image."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from study.config.sections import DataSpec, Role
from study.data.faults import Fault
from study.data.readers.folders import by_folders, note_patient_folders, read_folders
from study.data.readers.image_list import ImageList, Row, label_of, side_in, side_of
from study.data.readers.labels import BLANKS, spellings, tidy
from study.data.readers.locator import Locator
from study.data.readers.sheets import HEADER_WITHIN, Cells, read_sheets
from study.data.readers.tree import TABLE_SUFFIXES, Tree
from study.data.summary import Finding
from study.errors import StudyError, suggestion

# Each role's usual headings, the most telling first.
_USUAL: dict[Role, str] = {
    "image": "image, image path, file path, path, file name, file, image file, image name, image index, image id, "
    "img, img path, images, id",
    "label": "label, labels, class, class name, finding labels, diagnosis, dx, finding, findings, category, target",
    "patient": "patient, patient id, patient no, patient number, subject, subject id, participant, participant id, "
    "patient code, patient uid, patient num, patient nr, pat id, pt id, subject no, subject number, subject code, "
    "person id, mrn, pid, patient name, case, case id, case no, case number, lesion id",
    "split": "split, set, subset, partition",
    "source": "source, site, site id, hospital, centre, center, institution, origin",
}
_FEW_FOLDERS = 10
_UNKNOWN = BLANKS | {"unknown", "none"}
_TICKS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@dataclass
class _Table:
    """`columns` are the positions of each role's cells. The header is row `start` of `cells`, counted from 1."""

    file: str
    sheet: str
    cells: Cells
    start: int
    columns: dict[Role, list[int]]

    @property
    def name(self) -> str:
        return f"{self.file} ({self.sheet})" if self.sheet else self.file

    @property
    def header(self) -> list[str]:
        return self.cells[self.start - 1]

    @property
    def side(self) -> str | None:
        return side_in(self.sheet) or side_in(self.file)

    def lacks(self, role: Role) -> StudyError:
        headings = ", ".join(map(repr, filter(None, self.header[:12]))) or "none"
        return StudyError(
            f"{self.name} must have a column for the {role}, and its headings are {headings}. "
            f"Call the column {role!r}, or name it in the study as data.columns.{role}."
        )


def read_tables(tree: Tree, files: list[str], spec: DataSpec) -> ImageList | None:
    suffixes = (*TABLE_SUFFIXES, ".txt") if tree.named else TABLE_SUFFIXES
    tables, refusals = [], {}
    for file in (file for file in files if file.lower().endswith(suffixes)):
        try:
            tables += _open(tree, file, spec)
        except StudyError as error:
            refusals[file] = error
    for file, refusal in refusals.items():
        if tree.named:
            raise refusal
        # Publishers ship other tables beside class folders. One that is meant to hold the labels must not be passed by.
        if tables:
            is_needed = all(table.side for table in tables) and bool(side_in(file))  # There is one table per split.
        else:
            is_needed = _is_meant(tree, file, spec)
        if is_needed:
            raise refusal
    listed = _read(tree, tables, spec) if tables else read_folders(tree, [], spec) if refusals else None
    if listed and refusals:
        message = f"Tables with no readable image and label columns, not used: {len(refusals)}."
        listed.findings.append(Finding("unused_tables", "warning", message, len(refusals)))
    return listed


def _is_meant(tree: Tree, file: str, spec: DataSpec) -> bool:
    """Many small folders are likelier patients than classes, and as classes their names would reach MLflow."""
    if spec.columns or re.search("label|patient", file, re.IGNORECASE):
        return True
    folders = Counter(row.label for row in _folder_labels(tree.root, tree.images).values())
    return not folders or (len(folders) > _FEW_FOLDERS and len(folders) ** 2 > folders.total() / 10)


def _folder_labels(root: Path, images: list[str]) -> dict[str, Row]:
    """Each image's row by its folders, if they give two classes or more."""
    try:
        rows = by_folders(root, images).entries
    except StudyError:
        return {}
    return {row.image: row for row in rows} if len({row.label for row in rows} - {""}) > 1 else {}


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _open(tree: Tree, file: str, spec: DataSpec) -> list[_Table]:
    """The file's sheets that hold labels, or patients for images whose folders hold the labels."""
    stated = {role: [names] if isinstance(names, str) else names or [] for role, names in spec.columns.items()}
    wanted = {role: list(map(_plain, stated.get(role, usual.split(",")))) for role, usual in _USUAL.items()}

    def rate(row: list[str]) -> int:
        headings = set(map(_plain, row))
        return sum(not headings.isdisjoint(names) for names in wanted.values())

    tables, refusals = [], []
    for sheet, cells in read_sheets(tree.root / file, rate).items():
        top = cells[:HEADER_WITHIN] or [[]]
        start = 1 + max(range(len(top)), key=lambda row: (rate(top[row]), sum(map(bool, top[row]))))
        table = _Table(file, sheet, cells or top, start, {})
        try:
            table.columns = {role: _columns(table, role, names, stated.get(role)) for role, names in wanted.items()}
            if not table.columns["image"]:
                raise table.lacks("image")
            if not table.columns["label"] and not (table.columns["patient"] and _folder_labels(tree.root, tree.images)):
                raise table.lacks("label")
            tables.append(table)
        except StudyError as error:
            refusals.append(error)
    if not tables:
        raise refusals[0]
    return tables


def _columns(table: _Table, role: Role, names: list[str], stated: list[str] | None) -> list[int]:
    headings = list(map(_plain, table.header))
    for name in stated or ():
        if _plain(name) not in headings:
            rule = f"data.columns.{role} must be a column of {table.name}"
            raise StudyError(f"{rule}, not {name!r}{suggestion(name, filter(None, table.header))}")
    present = [name for name in names if name in headings]
    rivals = present if role == "label" and not stated and "label" not in present else present[:1]
    if len(places := [place for place, heading in enumerate(headings) if heading in rivals]) > 1:
        both = " and ".join(repr(table.header[place]) for place in places)
        raise StudyError(f"{table.name} has several columns for the {role}, {both}; name one as data.columns.{role}.")
    return [headings.index(name) for name in (present if stated and role == "label" else present[:1])]


def _read(tree: Tree, tables: list[_Table], spec: DataSpec) -> ImageList:
    sides = [table.side for table in tables]
    if len(tables) > 1 and not (all(sides) and len(set(sides)) == len(sides)):
        names = ", ".join(table.name for table in tables)
        raise StudyError(
            f"The data must have one label table, or one per split, and has {names}; name one as data.table."
        )
    listed = ImageList("label table", tree.root, multilabel=len(tables[0].columns["label"]) > 1)
    locator = Locator(tree, listed)
    for table in tables:
        _add_rows(table, locator)
    if not any(any(row) for table in tables for row in table.cells[table.start :]):
        raise StudyError(f"{tables[0].name} must have a row for each image, and has only its header.")
    locator.finish()
    if not tables[0].columns["label"]:
        by_folder = _folder_labels(tree.root, tree.images)
        listed.entries = [
            row._replace(label=own.label, official=row.official or own.official)
            if (own := by_folder.get(row.image))
            else row
            for row in listed.entries
        ]
        listed.note("folder_labels", 1, "The table has no label column, so the folders' names are the labels.")
    if "patient" not in spec.columns and not any(table.columns["patient"] for table in tables):
        _add_folder_patients(listed)
    listed.entries = _one_spelling(listed.entries)
    return listed


def _add_folder_patients(listed: ImageList) -> None:
    """Only where the layout is `<class>/<patient>`: an outer folder is named as a label, or each has its own."""
    by_folder = _folder_labels(listed.root, [row.image for row in listed.entries])
    pairs = Counter((by_folder[row.image].label, row.label.casefold()) for row in listed.entries if by_folder)
    usual = {folder: label for (folder, label), _ in reversed(pairs.most_common())}
    if any(folder.casefold() == label for folder, label in pairs) or 0 < len(set(usual.values())) == len(usual):
        listed.entries = [row._replace(patient=by_folder[row.image].patient) for row in listed.entries]
        note_patient_folders(listed)


def _add_rows(table: _Table, locator: Locator) -> None:
    header, side, ticked = table.header, table.side, table.columns["label"]
    places = [(table.columns[role] or [-1])[0] for role in _USUAL]
    for line, cells in enumerate(table.cells[table.start :], table.start + 1):
        if not any(cells) or cells == header:
            continue
        padded = cells + [""] * (len(header) + 1)
        image, label, patient, split, source = (padded[place] for place in places)
        cause = None
        if any(cells[len(header) :]):
            cause = f"it has {len(cells)} cells under {len(header)} headings; quote a cell that holds the delimiter"
        elif not image:
            cause = "it names no image"
        elif len(ticked) > 1:
            ticks = {header[place]: _TICKS.get(padded[place].lower().removesuffix(".0")) for place in ticked}
            label = label_of(name for name, tick in ticks.items() if tick)
            cause = next((f"{name} must be 0 or 1" for name, tick in ticks.items() if tick is None), None)
        if cause:
            locator.listed.faults.append(Fault("bad row", f"{table.name}, row {line}", cause))
        else:
            official = side_of(split) if split else side
            locator.add(Row(image, label, _known(patient), official, _known(source)), table.file, line)


def _known(cell: str) -> str | None:
    return None if (text := tidy(cell)).casefold() in _UNKNOWN else text


def _one_spelling(rows: list[Row]) -> list[Row]:
    patients = spellings(Counter(row.patient for row in rows if row.patient))
    sources = spellings(Counter(row.source for row in rows if row.source))
    return [
        Row(image, label, patient and patients[patient.casefold()], side, source and sources[source.casefold()])
        for image, label, patient, side, source, _ in rows
    ]
