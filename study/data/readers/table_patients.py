"""Each image's patient, from all the tables that are linked to the images."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from study.data.readers.folders import folder_labels, note_patient_folders
from study.data.readers.headings import CASE, LESION, PERSON
from study.data.readers.image_list import ImageList
from study.data.readers.labels import spellings
from study.data.readers.links import Link
from study.data.readers.names import are_many, is_patient_id, skeleton


@dataclass
class _Ids:
    """One kind of id. An image has several if its rows disagree. `heading` is empty for folders."""

    rank: float
    heading: str = ""
    is_joined: bool = False
    of: dict[str, list[str]] = field(default_factory=dict)


def add_patients(listed: ImageList, labelled: list[Link], links: list[Link], from_folders: bool) -> None:
    """The widest kind of id counts. An image that lacks it is grouped by the next kind, such as its lesion."""
    kinds = _from_columns(labelled, links)
    if from_folders and not any(kind.rank <= CASE and not kind.is_joined for kind in kinds):
        kinds += [_Ids(CASE + 0.5, of=_class_subfolders(listed)), _Ids(LESION + 0.5, of=_named_folders(labelled))]
    images = {row.image for row in listed.entries}
    kinds = sorted((kind for kind in kinds if images & kind.of.keys()), key=lambda kind: kind.rank)
    patients: dict[str, list[str]] = {}
    for kind in kinds:
        owners = {ids[0]: patients[image] for image, ids in kind.of.items() if image in patients}
        prefix = "" if kind.rank == kinds[0].rank else f"{kind.heading or 'folder'} "
        lacking = {image: ids for image, ids in kind.of.items() if image not in patients and image in images}
        patients |= {image: owners.get(ids[0]) or [prefix + name for name in ids] for image, ids in lacking.items()}
        if lacking and kind.heading and (kind.is_joined or kind.rank != PERSON):
            where = f"the column {kind.heading!r}{' of a second table' if kind.is_joined else ''}"
            message = (
                f"Images whose patient is taken from {where}: {len(lacking):,}. data.columns.patient overrules this."
            )
            listed.note("patient_column", len(lacking), message)
    spelled = spellings(Counter(name for names in patients.values() for name in names))
    # An image with two patients gets two rows, which `settle` reports as conflicting.
    listed.entries = [
        row._replace(patient=spelled.get(name.casefold()))
        for row in listed.entries
        for name in patients.get(row.image, [""])
    ]
    listed.patients_are_parts = bool(kinds) and kinds[0].rank >= LESION
    if kinds and not kinds[0].heading:
        note_patient_folders(listed)


def _from_columns(labelled: list[Link], links: list[Link]) -> list[_Ids]:
    kinds: dict[tuple[str, bool], _Ids] = {}
    for link in [*labelled, *(link for link in links if link not in labelled)]:
        for rank, place in link.groups:
            is_joined = link not in labelled
            new = _Ids(rank, link.table.header[place], is_joined)
            ids = kinds.setdefault((link.table.headings[place], is_joined), new).of
            for image, name in link.cells(place):
                own = ids.setdefault(image, [name])
                if name not in own and skeleton(name) not in map(skeleton, own):
                    own.append(name)
    # An `id` that differs between the rows of one image numbers its findings.
    return [kind for kind in kinds.values() if kind.rank <= LESION or all(len(ids) == 1 for ids in kind.of.values())]


def _class_subfolders(listed: ImageList) -> dict[str, list[str]]:
    """Only where the layout is `<class>/<patient>`: an outer folder is named as a label, or each has its own."""
    rows = folder_labels(listed.root, [row.image for row in listed.entries])
    pairs = Counter((rows[row.image].label, row.label.casefold()) for row in listed.entries if row.image in rows)
    usual = {folder: label for (folder, label), _ in reversed(pairs.most_common())}
    if any(folder.casefold() == label for folder, label in pairs) or 0 < len(set(usual.values())) == len(usual):
        return {image: [row.patient] for image, row in rows.items() if row.patient}
    return {}


def _named_folders(labelled: list[Link]) -> dict[str, list[str]]:
    """The images of one row belong together, as do rows whose paths go through one patient's folder."""
    members = defaultdict(list)
    for link in (link for link in labelled if link.by != "file"):
        for image, name in link.cells(link.place):
            members[next(filter(is_patient_id, image.split("/")[:-1]), name)].append(image)
    if not are_many(len(members), sum(map(len, members.values()))):
        return {}
    return {image: [name] for name, images in members.items() for image in images}
