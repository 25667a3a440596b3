"""Joins what tables, paths and DICOM headers say about who each image is of."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from study.base.hashing import digest
from study.base.source_code import code_digest
from study.config.sections import DataSpec
from study.data.patients.headers import header_ids, with_issuer
from study.data.patients.ids import canonical_ids, distinct, is_shared, joined, no_ids
from study.data.patients.inference import infer_patients
from study.data.patients.pattern import is_off, patients_by_pattern
from study.data.patients.stems import originals, plain_paths, wholes
from study.data.readers.image_list import ImageList
from study.data.readers.names import FEWEST_PATIENTS
from study.data.summary import Finding, Flagged
from study.data.survey import Survey
from study.store.cache import Arrays, Cache

_OVERRULE = "data.patient_pattern overrules this, and `none` turns it off."
# A guess that divides the stated patients of this share of the images is no guess at patients.
_STRAYS = 0.1


@dataclass(frozen=True)
class Patients:
    """Each field has a row per image.

    Attributes:
        ids: The patient, where one is known.
        related: The sets that must stay together: a patient's images, a study's, a clip's or a slide's.
        copies: A key that an original shares with the files that are named as its copies.
        stated: The ids that mean something in another dataset too: `patient` from a table or the user's pattern,
            and DICOM's `header`, `issuer`, `study` and `series`.
        flagged: What was inferred, and from what.
    """

    ids: pd.Series
    related: np.ndarray
    copies: pd.Series
    stated: pd.DataFrame
    flagged: list[Flagged]


def find_patients(images: pd.DataFrame, survey: Survey, spec: DataSpec, layout: ImageList, cache: Cache) -> Patients:
    """`images` are the rows of `layout` that could be read."""
    nobody, pattern = no_ids(images.index), spec.patient_pattern
    listed, folders = (nobody, images["patient"]) if layout.patients_from_folders else (images["patient"], nobody)
    matched = nobody if pattern is None or is_off(pattern) else patients_by_pattern(pattern, images["image"])
    written = listed.fillna(matched)
    stated = [canonical_ids(listed), canonical_ids(matched)]
    hints = _remembered(images["image"], images["label"], folders, spec, matched.notna().to_numpy(), cache)
    headers, dummies = header_ids(survey, stated[0].fillna(stated[1]).fillna(hints["folder"]))
    issued = with_issuer(headers["patient"], headers["issuer"])
    inferred = hints["patient"].where(_is_needed(hints, stated[0], issued))

    by_name = joined(np.arange(len(images)), *stated, inferred, hints["folder"])
    people = joined(by_name, issued, headers["study"], headers["series"], hints["copies"])
    guessed = inferred.fillna(hints["folder"])
    ids = _names(people, written, guessed, issued)
    # A table's column may hold lesions or studies. The paths then widen its groups, and leave its ids as they are.
    is_likelier = hints["spelled"] | (layout.patients_are_parts & ~_holds_most(hints["patient"], images["label"]))
    wider = hints["patient"].where(_is_wider(hints["patient"], stated[0].fillna(issued), is_likelier))
    unknown = ids.isna()
    links = [wider, hints["whole"].where(unknown), hints["namesake"].where(unknown)]
    related = joined(people, *links)

    flagged = [
        *_inferred(guessed, hints["rule"], ids),
        *_flag("patient_pattern", matched.notna(), "Images whose patient data.patient_pattern gives: {}."),
        *_flag(
            "named_copies",
            is_shared(hints["copies"]),
            "Images named as one picture's copies, such as x and x_flipped, and kept together: {}. "
            "`data.patient_pattern: none` turns this off.",
        ),
        *_flag(
            "named_alike",
            _grew(people, related),
            "Images kept together because their paths name the same patient, clip, volume or slide: {}. " + _OVERRULE,
        ),
        *_flag(
            "dicom_ids",
            _grew(joined(by_name, hints["copies"]), people),
            "Images kept together by DICOM's patient id, study UID or series UID: {}.",
        ),
        *_flag(
            "dummy_ids",
            np.isin(images.index, dummies),
            "Images with a placeholder for a DICOM id, or one that unrelated studies share: {}. It joins none of them.",
        ),
    ]
    shareable = headers.rename(columns={"patient": "header"}).assign(patient=stated[0].fillna(stated[1]))
    return Patients(ids, related, hints["copies"], shareable, flagged)


def _remembered(
    images: pd.Series, labels: pd.Series, folders: pd.Series, spec: DataSpec, matched: np.ndarray, cache: Cache
) -> pd.DataFrame:
    """`read_paths`, through the cache."""

    def read() -> Arrays:
        return {"hints": np.frombuffer(read_paths(images, labels, folders, spec, matched).to_parquet(), np.uint8)}

    texts = [column.fillna("").tolist() for column in (images, labels, folders)]
    key = digest(texts, matched, spec.patient_pattern, spec.rename, code_digest(__name__))
    return pd.read_parquet(io.BytesIO(cache.remember(key, read)["hints"].tobytes()))


def read_paths(
    images: pd.Series, labels: pd.Series, folders: pd.Series, spec: DataSpec, matched: np.ndarray
) -> pd.DataFrame:
    """What the paths alone say: the columns of `infer_patients`, and the keys `copies`, `whole` and `folder`.

    No patient is inferred for the images that the user's pattern has `matched`.
    """
    nobody = no_ids(images.index)
    hints = pd.DataFrame(dict.fromkeys(("patient", "rule", "namesake", "copies", "whole", "folder"), nobody))
    hints["spelled"] = False
    if is_off(spec.patient_pattern):
        return hints
    paths, hints["copies"] = originals(plain_paths(images), labels)
    if matched.all():
        return hints
    classes = {name.casefold() for label in (*labels.unique(), *spec.rename) for name in label.split("|")}
    # Copies would make each original's running number look like a repeated one.
    first = joined(np.arange(len(images)), hints["copies"])
    once = np.unique(first[~matched])
    found = infer_patients(paths[once], labels[once], folders[once], classes)
    hints[found.columns] = found.loc[first[~matched]].set_axis(images.index[~matched])
    hints["spelled"] = hints["spelled"].fillna(False).astype(bool)
    hints["whole"] = wholes(paths, labels).mask(matched)
    hints["folder"] = _patient_folders(canonical_ids(folders).mask(matched), hints["patient"])
    return hints


def _patient_folders(folders: pd.Series, inferred: pd.Series) -> pd.Series:
    """The layout's folders stand, unless the paths show several patients in one, or they are too few to be patients."""
    inside = distinct(inferred, folders)
    return folders.where((inside == 1) | ((inside == 0) & (folders.nunique() >= FEWEST_PATIENTS)))


def _is_needed(hints: pd.DataFrame, listed: pd.Series, issued: pd.Series) -> pd.Series:
    """A guess yields to stated ids. It fills their gaps, and joins whole DICOM ids, which may be one a scan."""
    guess = hints["patient"]
    has_gap = listed.fillna(issued).isna().groupby(guess).transform("any").fillna(False).astype(bool)
    cuts_across = (distinct(guess, issued) > 1).mean() >= _STRAYS
    return has_gap | (listed.isna() & (hints["spelled"] | (not cuts_across)))


def _is_wider(guess: pd.Series, stated: pd.Series, is_likelier: pd.Series) -> pd.Series:
    """Whether a guess holds whole stated ids and is likelier the patient than they are, or they join nothing."""
    holds_whole_ids = (distinct(guess, stated) > 1).mean() < _STRAYS
    return (is_likelier & holds_whole_ids) | (not is_shared(stated).any())


def _holds_most(guess: pd.Series, labels: pd.Series) -> pd.Series:
    """Whether a guess has over half of a class, as a source may and a patient seldom does."""
    share = labels.groupby([guess, labels]).transform("size") / labels.map(labels.value_counts())
    return guess.isin(guess[share > 0.5])


def _names(people: np.ndarray, *choices: pd.Series) -> pd.Series:
    """Each set's first id of the best kind that it has. Two sets never get one name, as a guess and a header might."""
    names = no_ids(choices[0].index)
    for choice in choices:
        names = names.fillna(choice.groupby(people).transform("first"))
    sets = pd.Series(people)
    turn = sets.groupby(names).rank(method="dense").fillna(1).astype(int)
    return names.mask(turn > 1, names + " (" + turn.astype("str") + ")")


def _grew(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return np.bincount(after)[after] > np.bincount(before)[before]


def _inferred(guessed: pd.Series, rules: pd.Series, ids: pd.Series) -> Iterator[Flagged]:
    rows = np.flatnonzero(guessed.notna())
    if not len(rows):
        return
    counts = rules.iloc[rows].fillna("the folders within the class folders").value_counts()
    sources = "; ".join(f"{rule} ({count:,} images)" for rule, count in counts.items())
    patients = ids.iloc[rows].nunique()
    message = f"Patients inferred: {patients:,}, from {sources}. {_OVERRULE}"
    yield Finding("inferred_patients", "note", message, patients), rows


def _flag(kind: str, mask: pd.Series | np.ndarray, message: str) -> Iterator[Flagged]:
    if len(rows := np.flatnonzero(mask)):
        yield Finding(kind, "note", message.format(f"{len(rows):,}"), len(rows)), rows
