"""COVIDx and COVIDx-CT: a text file per split, with a line per image."""

import re
from collections import Counter
from pathlib import PurePosixPath

from study.config.sections import DataSpec
from study.data.readers.image_list import ImageList, Row, side_in
from study.data.readers.locator import Locator
from study.data.readers.sheets import read_text
from study.data.readers.tree import IMAGE_SUFFIXES, Tree
from study.errors import StudyError

_CT_CLASSES = {"0": "normal", "1": "pneumonia", "2": "COVID-19"}
_CLASS_SETS = {"COVID-19": tuple(_CT_CLASSES.values()), "positive": ("negative", "positive")}


def parse_line(line: str) -> Row | None:
    """`patient file label [source]`, where the patient may hold spaces; or CT's `file class xmin ymin xmax ymax`."""
    fields = line.split()
    # Some patients are named after their file, so it is the last such field that counts.
    at = max((i for i, field in enumerate(fields[:-1]) if field.lower().endswith(IMAGE_SUFFIXES)), default=None)
    if at is None:
        return None
    image, label, *rest = fields[at:]
    if at > 0:
        return Row(image, label, " ".join(fields[:at]), source=" ".join(rest) or None)
    if len(rest) != 4 or not all(field.isdecimal() for field in rest):
        return None
    left, top, right, bottom = map(int, rest)
    return Row(image, _CT_CLASSES.get(label, label), _ct_patient(image), box=(left, top, right, bottom))


def _ct_patient(image: str) -> str:
    """The CNCB's slices are `<class>_<patient>_<scan>_<slice>`; the other cohorts' end in a slice number."""
    stem = PurePosixPath(image).stem
    named = re.match(r"(NCP|CP|Normal)_\d+(?=_)|LIDC-IDRI-\d+|.*[Pp]atient\d+", stem)
    return named[0] if named else re.sub(r"[-_][A-Za-z]*\d+$", "", stem)


def read_covidx(tree: Tree, files: list[str], spec: DataSpec) -> ImageList | None:
    lists = {}
    for file in files:
        if file.lower().endswith(".txt") and (tree.named or side_in(PurePosixPath(file).name)):
            lines = {n: line for n, line in enumerate(read_text(tree.path(file)).split("\n"), 1) if line.strip()}
            rows = {number: parse_line(line) for number, line in lines.items()}
            if sum(row is not None for row in rows.values()) > len(rows) / 2:
                lists[file] = rows
    if not lists:
        return None
    sides = {file: side_in(PurePosixPath(file).name) for file in lists}
    if max(Counter(sides.values()).values()) > 1:
        raise StudyError(
            f"The data must have one version of COVIDx, and has {', '.join(lists)}. "
            "Choose one with data.table, such as '*_COVIDx5.txt'."
        )
    locator = Locator(tree, listed := ImageList("COVIDx", tree.root), spec)
    for file, rows in lists.items():
        for number, row in rows.items():
            if row is None:
                cause = "it must be `patient file label [source]` or `file class xmin ymin xmax ymax`"
                locator.refuse(f"{file}, row {number}", cause)
            else:
                locator.add(row._replace(official=sides[file]), file, number)
    labels = Counter(row.label.casefold() for row in listed.entries)
    counts = {positive: sum(labels[name.casefold()] for name in names) for positive, names in _CLASS_SETS.items()}
    positive = max(counts, key=counts.__getitem__)
    # Other datasets have lists of this form, and `normal` among their own classes.
    is_published = labels[positive.casefold()] and sum(counts.values()) > 0.9 * labels.total()
    if is_published or counts[positive] > 0.9 * labels.total() or (counts[positive] and "covidx" in min(lists).lower()):
        listed.known, listed.positive = _CLASS_SETS[positive], positive
    return locator.finish()
