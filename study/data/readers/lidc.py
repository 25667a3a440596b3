"""LIDC-IDRI: CT series as DICOM files, and the readers' marks as XML.

A slice is a `nodule` if enough readers outline one of 3 mm or more on it, a `non-nodule` if no reader marks a
nodule of any size on it, and left out otherwise.
"""

import warnings
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from study.base.hashing import digest
from study.base.progress import tracked
from study.base.source_code import code_digest
from study.config.sections import DataSpec
from study.data.faults import Fault
from study.data.readers.image_list import ImageList, Row
from study.data.readers.tree import Tree
from study.store.cache import Arrays

_SAME_PLANE_MM = 0.05
_TAGS = ["Modality", "PatientID", "SeriesInstanceUID", "SOPInstanceUID", "ImagePositionPatient"]


class _Mark(NamedTuple):
    reader: int
    slice: str
    z: float
    outline: bool


def read_lidc(tree: Tree, files: list[str], spec: DataSpec) -> ImageList | None:
    documents = tree.documents(".xml")
    if not any(_is_reading(tree.path(name)) for name in documents):
        return None
    key = digest(tree.stamp([*documents, *tree.images]), code_digest(__name__))
    entry = tree.cache.remember(key, lambda: _scan(tree, documents)) if tree.cache else _scan(tree, documents)
    listed = ImageList("LIDC-IDRI", tree.root, positive="nodule")
    listed.faults = [Fault("unreadable file", *pair) for pair in entry["unreadable"].tolist()]
    doubtful = others = 0
    columns = (entry[name].tolist() for name in ("patient", "state", "outlines"))
    for image, patient, state, outlines in zip(tree.images, *columns, strict=True):
        if state == "unread":
            listed.faults.append(Fault("blank label", image, "no XML file holds the readings of its series"))
        elif state == "clear" or outlines >= spec.readers:
            listed.entries.append(Row(image, "non-nodule" if state == "clear" else "nodule", patient or None))
        doubtful += state == "marked" and outlines < spec.readers
        others += state == "other"
    message = f"Slices with a mark but outlines by fewer than {spec.readers} readers, left out: {doubtful:,}."
    listed.note("doubtful", doubtful, message)
    listed.note("not_ct", others, f"Images that are not CT slices, left out: {others:,}.")
    return listed


def _is_reading(path: Path) -> bool:
    """The radiographs' readings have another root element."""
    with path.open("rb") as file:
        return b"<LidcReadMessage" in file.read(1024)


def _scan(tree: Tree, documents: list[str]) -> Arrays:
    import pydicom

    readings, unreadable = defaultdict(list), []
    for name in filter(lambda name: _is_reading(tree.path(name)), documents):
        try:
            series, marks = _parse(tree.path(name))
            readings[series].append(marks)
        except (ElementTree.ParseError, ValueError) as error:
            unreadable.append((name, f"its XML is damaged ({error})"))
    slices = []
    with warnings.catch_warnings(action="ignore"):
        for image in tracked(tree.images, len(tree.images), "Reading DICOM headers"):
            try:
                scan = pydicom.dcmread(tree.path(image), force=True, stop_before_pixels=True, specific_tags=_TAGS)
                state, outlines = "other", 0
                if scan.Modality == "CT":
                    z = float((scan.get("ImagePositionPatient") or [np.nan])[-1])
                    state, outlines = _judge(readings.get(scan.SeriesInstanceUID, []), scan.SOPInstanceUID, z)
                slices.append((str(scan.get("PatientID", "")), state, outlines))
            except Exception as error:  # pydicom meets damage with errors of every type.
                unreadable.append((image, f"its DICOM header is damaged ({error})"))
                slices.append(("", "damaged", 0))
    columns = {name: np.array([row[at] for row in slices]) for at, name in enumerate(("patient", "state", "outlines"))}
    return {**columns, "unreadable": np.array(unreadable, str)}


def _parse(path: Path) -> tuple[str, list[_Mark]]:
    """A nodule under 3 mm is marked by one point, and a larger one by outlines. An excluded region is no outline."""
    message, marks = ElementTree.parse(path).getroot(), []
    for reader, session in enumerate(message.iterfind("{*}readingSession")):
        for nodule in session.iterfind("{*}unblindedReadNodule"):
            regions = nodule.findall("{*}roi")
            large = any(len(region.findall("{*}edgeMap")) > 1 for region in regions)
            for region in regions:
                uid, z, inclusion = (
                    region.findtext(f"{{*}}{tag}", "").strip()
                    for tag in ("imageSOP_UID", "imageZposition", "inclusion")
                )
                marks.append(_Mark(reader, uid, float(z or "nan"), large and inclusion.upper() != "FALSE"))
    return message.findtext("{*}ResponseHeader/{*}SeriesInstanceUid", "").strip(), marks


def _judge(readings: list[list[_Mark]], uid: str, z: float) -> tuple[str, int]:
    """A series may have been submitted twice, so readers are counted within one file."""
    here = [[m for m in marks if m.slice == uid or abs(m.z - z) < _SAME_PLANE_MM] for marks in readings]
    outlines = max((len({mark.reader for mark in marks if mark.outline}) for marks in here), default=0)
    return "marked" if any(here) else "clear" if readings else "unread", outlines
