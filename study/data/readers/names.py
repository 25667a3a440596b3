"""Names of files and folders: how they are spelled, and whether they are ids."""

import os
import re
import unicodedata
from collections import Counter
from pathlib import Path

from study.data.readers.headings import CASE, PERSON, group_rank

# A part of a path with fewer values than this is a class or a source, unless it is spelled like a patient's id.
FEWEST_PATIENTS = 10
_MOST_CLASSES = 50
_CLASS_WORD = re.compile("class|label|grade|stage|type|categor|level|score|rads")


def legible(name: str) -> str:
    """A file's name as text. One that is not UTF-8, as a Windows zip unpacks on Linux, is read as Latin-1."""
    return os.fsencode(name).decode("latin-1") if re.search("[\udc80-\udcff]", name) else name


def on_disk(root: Path, name: str) -> str:
    """The path from `root` that `legible` has given as `name`."""
    if name.isascii():
        return name
    path = ""
    for part in name.split("/"):
        is_latin = max(part, default="") <= "\xff" and not os.path.lexists(f"{root}/{path}{part}")
        path += (os.fsdecode(part.encode("latin-1")) if is_latin else part) + "/"
    return path[:-1]


def folded(name: str) -> str:
    """Windows ignores letter case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def skeleton(name: str) -> str:
    """Without what copies and spreadsheets change: `COVID(01)` and `covid-1` have one skeleton, as have 7.0 and 007."""
    words = re.findall(r"\d+|[^\W\d_]+", re.sub(r"^(\d+)\.0$", r"\1", folded(name)))
    return " ".join(word.lstrip("0") or "0" for word in words)


def is_number(value: str) -> bool:
    return value.replace(".", "", 1).isdecimal()


def is_code(value: str) -> bool:
    """Whether it is an id that no count or measurement can equal by chance: `B17`, `1.2.840.5`."""
    return bool(re.search(r"\d", value) and re.search(r"[^\W\d_]|\d\.\d+\.\d+\.\d", value))


def is_patient_id(name: str) -> bool:
    """Whether it is spelled as one: `patient00012`, `MRN700123`, `Case 7`."""
    spelled = re.fullmatch(r"(\D+)\d+", name)
    return spelled is not None and group_rank(f"{spelled[1]} id") in (PERSON, CASE)


def are_many(values: int, rows: int) -> bool:
    """Whether so many values in so many rows can be patients. Fewer are classes, sources or views."""
    return values >= FEWEST_PATIENTS or values**2 > rows


def are_ids(images: Counter[str]) -> bool:
    """Whether names, each with its number of images, are likelier patients than classes."""
    count = len(images)
    if sum(map(is_patient_id, images)) > max(count / 2, 1):
        return True
    numbered = [name for name in images if re.search(r"\d", name) and not _CLASS_WORD.search(name.casefold())]
    if count <= FEWEST_PATIENTS:
        return False
    if len(numbered) < 0.8 * count:
        return count > _MOST_CLASSES and count**2 > images.total() and not any(map(_CLASS_WORD.search, images))
    # Classes are numbered too, but from 0 or 1, and each has many images.
    return any(len(name) > 2 for name in numbered) or count**2 > images.total() / 10
