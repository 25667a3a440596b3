"""Finds the part of each path that stands for the patient.

The paths are read from the outside in. The first part that repeats is taken, since a part too far out costs only
some freedom in splitting. A part further in replaces it where the outer one proves to be a source, a date or a counter.
"""

import numpy as np
import pandas as pd

from study.data.patients.ids import distinct, is_shared, no_ids
from study.data.patients.parts import levels, named_patient, without_buckets
from study.data.readers.names import FEWEST_PATIENTS
from study.data.readers.view_words import without_occasions, without_sides

# Below this share of repeats, a part joins the few images that share it, and is not called a patient.
_SOME = 0.1
_MOST, _NEARLY_ALL = 0.5, 0.9
# A site has at least this many patients on average. A patient usually has fewer studies.
_PATIENTS_A_SITE = 4
# No slice number or coordinate is as long as this.
_UNIQUE_LENGTH = 8
_YEAR_FOLDER = r"(?:199|20[0-3])\d/"
# Sources and classes are numbered from 0 or 1. A few larger numbers are slices, as in `27 (19)` and `28 (19)`.
_SLICE_NUMBER = r"^[1-9]\d\d?[-_ (]+"
_OWN_COUNTER = r"(test|val|(?:site|hospital|cent(?:er|re)|source|clip|vid(?:eo)?|volume|slide)[-_ ]?[^\W_]+)"
_SPELLINGS = {
    "patient": "a part that is spelled like a patient's id",
    "word": "a repeated word",
    "date": "a repeated date",
    "visit": "a repeated study or scan",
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
    plain = without_buckets(paths[named.isna()]).map(without_sides).astype("str")
    files = pd.DataFrame({"path": plain, "label": labels, "folder": folders.str.casefold()}, index=plain.index)
    files["sided"] = _file_names(plain) != _file_names(paths[plain.index])
    search = _Search(files)
    for level in levels(plain, classes):
        search.read(level)
    found = search.taken.reindex(paths.index)
    rule = found["rule"].mask(named.notna(), "an id that follows a word such as `patient` in the paths")
    patient = named.fillna(found["id"])
    namesake = search.namesake.reindex(paths.index).fillna(_stragglers(paths, labels, patient))
    return pd.DataFrame(
        {
            "patient": patient,
            "rule": rule.where(patient.notna()),
            "spelled": named.notna() | (found["kind"] == "patient"),
            "namesake": namesake,
        }
    )


def _stragglers(paths: pd.Series, labels: pd.Series, patients: pd.Series) -> pd.Series:
    """Where most files have a patient, the others' paths less their last number, if few enough files share that."""
    if patients.nunique() < FEWEST_PATIENTS or not _mostly(patients.notna()):
        return no_ids(paths.index)
    stems = (
        paths[patients.isna()]
        .map(without_sides)
        .astype("str")
        .str.replace(r"\d+[^\d/]*$", "", regex=True)
        .reindex(paths.index)
    )
    limit = np.minimum(2 * patients.value_counts().max(), labels.map(labels.value_counts()) / 4)
    return stems.where(stems.map(stems.value_counts()) <= limit)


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
            elif kind in ("date", "visit") and _repeats_like_ids(inner) and _mostly(inner["kind"] == "long"):
                self.taken.loc[inner.index, "kind"] = "long"  # The date holds whole ids, so nothing later is one.
        free = level[outer["kind"].isna()]
        numbered = self._numbered[free.index]
        if _follows_a_number(later := free[numbered]):
            self._take_or_join(later, is_shared(later["value"]))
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
        if not self._take_or_join(level[~running], repeated[~running]):
            self._numbered[level.index[level["kind"] != "word"]] = True

    def _take_or_join(self, level: pd.DataFrame, repeated: pd.Series) -> bool:
        """True if the part is taken. One that seldom repeats only joins the files that share it."""
        if repeated.mean() >= _SOME:
            self._take(level)
            return True
        shared = level["value"][repeated]
        self.namesake[shared.index] = self.namesake[shared.index].fillna(shared)
        return False

    def _take(self, level: pd.DataFrame) -> None:
        """Equal values are one patient in any folder, since a patient's images may be in several classes."""
        if level["name"].str.fullmatch(_YEAR_FOLDER).all():
            level = level.assign(kind="date")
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
    count = values[~is_piece].nunique()
    if FEWEST_PATIENTS / 2 <= count < FEWEST_PATIENTS:
        count = (_own_numbering(level) + values)[~is_piece].nunique()
    if count >= FEWEST_PATIENTS and not _is_class(level):
        return ~is_piece
    in_patient_folder = (kind == "code") & (level["name"] == level["folder"] + "/")
    is_spelled = (kind == "patient") | in_patient_folder
    is_long = (kind == "long") | ((kind == "code") & level["text"].str.contains(r"(?:^|\D)0\d{3}"))
    is_long |= level["name"].str.fullmatch(r"0\d\d/")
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
    values, is_id = level["value"], level["kind"].isin(["patient", "long"])
    before = _before(level).str.replace(_SLICE_NUMBER, "", regex=True)
    folders = [path[:offset] for path, offset in zip(level["path"].tolist(), level["offset"].tolist(), strict=True)]
    uncounted = before.mask(is_id, before.str.replace(r"\d", "", regex=True))  # As in `img2_case17`.
    places = pd.Series(folders, level.index, dtype="str") + uncounted
    in_one_place = is_shared(values, places.map({p: without_occasions(p) for p in places.unique()}), level["label"])
    with_other_endings = ~level["last"] & (distinct(_after(level), values, before) > 1)
    is_telling = level["sided"] | (~level["last"] & is_id)
    for _, alike in level.groupby("last"):
        is_telling[alike.index] |= _keeps_its_label(alike)
    return in_one_place | with_other_endings | (is_telling & is_shared(values))


def _keeps_its_label(level: pd.DataFrame) -> bool:
    """Whether equal values have equal labels far more often than by chance, as an id's have and a counter's have not.

    This tells `derm_003` and `clinic_003` from two sources' third images, whatever the words are.
    """
    # Sets, sites and clips may each number their classes in the same order, so only repeats within one count.
    keys = level["value"] + " " + level["path"].str.extract(_OWN_COUNTER, expand=False).fillna("")
    labels = level["label"][is_shared(keys)]
    differing = (labels != labels.groupby(keys).transform("first")).sum()
    by_chance = (len(labels) - keys[labels.index].nunique()) * (1 - (labels.value_counts(normalize=True) ** 2).sum())
    return bool(differing < by_chance / 4)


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


def _repeats_like_ids(level: pd.DataFrame, share: float = _MOST) -> bool:
    is_spelled = _mostly(level["kind"] == "patient")
    return bool(
        level["value"].nunique() >= (2 if is_spelled else FEWEST_PATIENTS)
        and _mostly(level["kind"].isin(["patient", "long", "code"]))
        and is_shared(level["value"]).mean() >= share
    )


def _follows_a_number(level: pd.DataFrame) -> bool:
    """Whether this is the patient, after each file's own number. It may as well be an age, a size or a visit."""
    if not _repeats_like_ids(level, share=0) or _is_class(level):
        return False
    values, labels, text = level["value"], level["label"], level["text"]
    # Ages and sizes have neither leading zeros nor letters among three digits.
    is_code = text.str.contains(r"\D.*\d.*\d\d") | (~level["last"] & text.str.match(r"0\d").any())
    if _mostly(level["kind"].isin(["patient", "long"]) | is_code):
        return values.nunique() >= FEWEST_PATIENTS or _purity(values, labels) > _NEARLY_ALL
    is_even = values.value_counts().iloc[0] < len(level) / 4
    return bool(is_even and labels.nunique() > 1 and _purity(values, labels) > _NEARLY_ALL)


def _replaces(inner: pd.DataFrame, outer: pd.DataFrame, kind: str) -> bool:
    """Whether the inner part is the patient, and not the outer one that was taken for it."""
    if kind in ("patient", "long") or not _repeats_like_ids(inner, _SOME):
        return False
    if (distinct(outer["id"], inner["value"]) > 1).mean() >= _SOME:
        return _outweighs(inner, outer, kind)
    # Each lies under one parent, so the outer part is safe. It is left only if it looks like a site.
    if kind != "date" and not _repeats_like_ids(inner):
        return False
    parents = outer["id"].nunique()
    each = inner["value"].nunique() / parents
    if _mostly(inner["kind"] == "patient"):
        return each > 1
    is_id = kind == "visit" or (kind == "code" and _mostly(outer["text"].str.isdigit()) and parents >= FEWEST_PATIENTS)
    return not is_id and each >= _PATIENTS_A_SITE


def _outweighs(inner: pd.DataFrame, outer: pd.DataFrame, kind: str) -> bool:
    """The inner values recur under several outer ones, so one of the two parts is a view, a date or a slice."""
    values, parents, labels = inner["value"], outer["id"], inner["label"]
    is_counter = kind == "code" and _mostly(parents.str.len() <= 3)
    if is_counter and _mostly(values.str.len() >= _UNIQUE_LENGTH):
        return True
    # A counter starts anew on each date, so its commonest value is on most of them.
    if kind == "date" and not inner["last"].any() and distinct(parents, values).max() < parents.nunique() / 2:
        return True
    if not _repeats_like_ids(inner):
        return False
    is_purer = _purity(values, labels) > _purity(parents, labels) + _MOST / 2
    if kind == "code":
        return is_counter and is_purer and _mostly((inner["kind"] == "patient") | (values.str.len() >= 4))
    is_id = _mostly(inner["kind"].isin(["patient", "long"])) and values.nunique() >= FEWEST_PATIENTS
    return is_purer or (is_id and kind != "word")


def _mostly(mask: pd.Series) -> bool:
    return bool(mask.mean() > _MOST)
