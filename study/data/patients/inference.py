"""Finds the part of each path that stands for the patient.

The paths are read from the outside in. The first part that repeats is taken, since a part too far out costs only
some freedom in splitting. A part further in replaces it where the outer one proves to be a source, a date or a counter.
"""

import numpy as np
import pandas as pd

from study.data.patients.ids import FEWEST_PATIENTS, distinct, is_shared, no_ids
from study.data.patients.parts import levels, named_patient, without_sides

# Below this share of repeats, a part joins the few images that share it, and is not called a patient.
_SOME = 0.1
_MOST, _NEARLY_ALL = 0.5, 0.9
# A site has at least this many patients on average. A patient usually has fewer studies.
_PATIENTS_A_SITE = 4
_SPELLINGS = {
    "patient": "a part that is spelled like a patient's id",
    "word": "a repeated word",
    "visit": "a repeated date or study",
}


def infer_patients(paths: pd.Series, labels: pd.Series, folders: pd.Series, classes: set[str]) -> pd.DataFrame:
    """A row per path, with its `patient` and the `rule` that gave it, or with neither.

    `spelled` marks ids that say what they are. `namesake` is shared by the few paths that repeat an otherwise
    unique part. `paths` are in lower case and have no suffix. `folders` has the folder that the layout takes for
    the patient, if any.
    """
    named = paths.map(named_patient).astype("str")
    if named.nunique() < 2:
        named = no_ids(paths.index)
    plain = paths[named.isna()].map(without_sides).astype("str")
    files = pd.DataFrame({"path": plain, "label": labels, "folder": folders.str.casefold()}, index=plain.index)
    files["sided"] = _file_names(plain) != _file_names(paths[plain.index])
    search = _Search(files)
    for level in levels(plain, classes):
        search.read(level)
    found = search.taken.reindex(paths.index)
    rule = found["rule"].mask(named.notna(), "an id that follows a word such as `patient` in the paths")
    patient = named.fillna(found["id"])
    return pd.DataFrame(
        {
            "patient": patient,
            "rule": rule.where(patient.notna()),
            "spelled": named.notna() | (found["kind"] == "patient"),
            "namesake": search.namesake.reindex(paths.index),
        }
    )


class _Search:
    """`taken` has the part that stands for each file's patient so far."""

    def __init__(self, files: pd.DataFrame) -> None:
        self.files = files
        self.taken = pd.DataFrame(index=files.index, columns=["id", "kind", "text", "rule"], dtype="str")
        self.namesake = no_ids(files.index)
        self._numbered = pd.Series(False, files.index)  # An outer part is the file's own number.
        self._source = pd.Series("", files.index, dtype="str")

    def read(self, level: pd.DataFrame) -> None:
        level = level.join(self.files)
        outer = self.taken.loc[level.index]
        for kind, inner in level.groupby(outer["kind"]):
            if _replaces(inner, outer.loc[inner.index], str(kind)):
                self._take(inner)
            elif kind == "visit" and _repeats_like_ids(inner) and (inner["kind"] == "long").mean() > _MOST:
                self.taken.loc[inner.index, "kind"] = "long"  # The date holds whole ids, so nothing later is one.
        free = level[outer["kind"].isna()]
        numbered = self._numbered[free.index]
        if _follows_a_number(free[numbered]):
            self._take(free[numbered])
        self._read_first(free[~numbered])

    def _read_first(self, level: pd.DataFrame) -> None:
        level = level[_may_be_ids(level)]
        if level.empty:
            return
        is_source = _is_source(level)
        self._source[level.index[is_source]] = level["value"][is_source] + " "
        level = level[~is_source]
        repeated = _is_repeated(level)
        running = level["last"] & ~repeated
        if repeated.any() and repeated[~running].mean() >= _SOME:
            self._take(level[~running])
            return
        shared = level["value"][repeated]
        self.namesake[shared.index] = self.namesake[shared.index].fillna(shared)
        self._numbered[level.index[level["kind"] != "word"]] = True

    def _take(self, level: pd.DataFrame) -> None:
        """Equal values are one patient in any folder, since a patient's images may be in several classes."""
        ids = level["value"]
        short = level[level["kind"] == "code"]
        if len(short):
            scope = self._source[short.index] + _own_numbering(short)
            ids = (scope + short["value"]).reindex(level.index).fillna(ids)
        place = np.where(level["name"].str.endswith("/"), " in the folders' names", " in the file names")
        rule = level["kind"].map(_SPELLINGS).fillna("a repeated number") + place
        self.taken.loc[level.index] = level.assign(id=ids, rule=rule)[self.taken.columns]


def _file_names(paths: pd.Series) -> pd.Series:
    return paths.str.replace(r"^.*/", "", regex=True)


def _before(level: pd.DataFrame) -> pd.Series:
    """What precedes each part in its own name."""
    texts = [name[:start] for name, start in zip(level["name"].tolist(), level["start"].tolist(), strict=True)]
    return pd.Series(texts, level.index, dtype="str")


def _after(level: pd.DataFrame) -> pd.Series:
    """What follows each part in the path."""
    ends = level["offset"] + level["start"] + level["text"].str.len()
    texts = [path[end:] for path, end in zip(level["path"].tolist(), ends.tolist(), strict=True)]
    return pd.Series(texts, level.index, dtype="str")


def _may_be_ids(level: pd.DataFrame) -> pd.Series:
    values, kind = level["value"], level["kind"]
    is_piece = (kind == "piece") & _before(level).str.contains(r"\d")
    if values[~is_piece].nunique() >= FEWEST_PATIENTS and not _is_class(level):
        return ~is_piece
    in_patient_folder = (kind == "code") & (level["name"] == level["folder"] + "/")
    is_spelled = (kind == "patient") | in_patient_folder
    is_long = (kind == "long") | ((kind == "code") & level["text"].str.contains(r"(?:^|\D)0\d{3}"))
    return (is_spelled & (values[is_spelled].nunique() > 1)) | (is_long & (values[is_long].nunique() > 2))


def _is_class(level: pd.DataFrame) -> bool:
    """Each class has a value of its own. The many combinations of multi-label data can look so by chance."""
    labels, values = level["label"], level["value"]
    is_paired = (distinct(values, labels) == 1) & (distinct(labels, values) == 1)
    return bool(is_paired.mean() > _NEARLY_ALL and not labels.str.contains("|", regex=False).any())


def _is_source(level: pd.DataFrame) -> pd.Series:
    """A value that is far commoner than the others and spelled unlike them, as `normal2` is among numbers."""
    values = level["value"]
    sizes = values.value_counts()
    is_large = values.map(sizes) >= max(FEWEST_PATIENTS, 3 * sizes.median(), len(level) / 20)
    is_large &= level["kind"].isin(["code", "word"])
    if not is_large.any():
        return is_large
    shape = level["text"].str.replace(r"\d+", "0", regex=True) + _after(level).str[:1]
    return is_large & (distinct(values, shape) <= 3)


def _is_repeated(level: pd.DataFrame) -> pd.Series:
    """A running number repeats too, but only in other folders or after other words, and nothing varies beside it."""
    values, before = level["value"], _before(level)
    folders = [path[:offset] for path, offset in zip(level["path"].tolist(), level["offset"].tolist(), strict=True)]
    in_one_place = is_shared(values, before, pd.Series(folders, level.index, dtype="str"), level["label"])
    with_other_endings = ~level["last"] & (distinct(_after(level), values, before) > 1)
    is_telling = level["sided"] | (~level["last"] & level["kind"].isin(["patient", "long"]))
    return in_one_place | with_other_endings | (is_telling & is_shared(values))


def _own_numbering(level: pd.DataFrame) -> pd.Series | str:
    """The start of each name, if each start is one class's and counts from one, as `tumor_001` and `normal_001` do."""
    before = _before(level)
    numbers = pd.to_numeric(level["value"].where(level["value"].str.fullmatch("[0-9]+")))
    counts_up = distinct(numbers, before) >= _NEARLY_ALL * numbers.groupby(before).transform("max")
    is_own = counts_up.all() and (distinct(level["label"], before) == 1).all()
    return before if is_own and level["label"].nunique() > 1 else ""


def _purity(values: pd.Series, labels: pd.Series) -> float:
    """Of the images that share a value, the share whose value has one label. A patient's mostly do."""
    shared = is_shared(values)
    return float((distinct(labels, values)[shared] == 1).mean()) if shared.any() else 1.0


def _repeats_like_ids(level: pd.DataFrame) -> bool:
    is_spelled = (level["kind"] == "patient").mean() > _MOST
    return bool(
        level["value"].nunique() >= (2 if is_spelled else FEWEST_PATIENTS)
        and level["kind"].isin(["patient", "long", "code"]).mean() > _MOST
        and is_shared(level["value"]).mean() >= _MOST
    )


def _follows_a_number(level: pd.DataFrame) -> bool:
    """Whether this is the patient, after each file's own number. It may as well be an age, a size or a visit."""
    if not _repeats_like_ids(level) or _is_class(level):
        return False
    values, labels = level["value"], level["label"]
    if level["kind"].isin(["patient", "long"]).mean() > _MOST:
        return values.nunique() >= FEWEST_PATIENTS or _purity(values, labels) > _NEARLY_ALL
    is_even = values.value_counts().iloc[0] < len(level) / 4
    return bool(is_even and labels.nunique() > 1 and _purity(values, labels) > _NEARLY_ALL)


def _replaces(inner: pd.DataFrame, outer: pd.DataFrame, kind: str) -> bool:
    """Whether the inner part is the patient, and not the outer one that was taken for it."""
    if _is_bucket(inner["text"], outer["text"]):
        return True
    if kind in ("patient", "long") or not _repeats_like_ids(inner):
        return False
    values, parents, labels = inner["value"], outer["id"], inner["label"]
    is_spelled = (inner["kind"] == "patient").mean() > _MOST
    is_number = outer["text"].str.isdigit().mean() > _MOST
    if (distinct(parents, values) > 1).mean() < _SOME:
        # Each lies under one parent, so the outer part is safe. It is left only if it looks like a site.
        each = values.nunique() / parents.nunique()
        may_be_site = kind in ("word", "code") and (not is_number or parents.nunique() < FEWEST_PATIENTS)
        return each > 1 if is_spelled else may_be_site and each >= _PATIENTS_A_SITE
    # The parts cross, so one of them is a view, a date or a slice.
    is_purer = _purity(values, labels) > _purity(parents, labels) + _MOST / 2
    is_long = (values.str.len() >= 4).mean() > _MOST
    if kind == "code":
        return is_purer and (is_spelled or is_long) and (parents.str.len() <= 3).mean() > _MOST
    is_id = is_spelled or (inner["kind"] == "long").mean() > _MOST
    return is_purer or (is_id and values.nunique() >= FEWEST_PATIENTS and kind != "word")


def _is_bucket(inner: pd.Series, outer: pd.Series) -> bool:
    """Large archives file their ids under the first few characters, as in `p10/p10000032`."""
    pairs = zip(inner.tolist(), outer.tolist(), strict=True)
    starts = [2 <= len(start) <= 3 and len(text) > len(start) + 3 and text.startswith(start) for text, start in pairs]
    return bool(np.mean(starts) > _NEARLY_ALL)
