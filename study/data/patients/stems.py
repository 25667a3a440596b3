"""Files that are named after another picture: its augmented copies, and its frames, slices or patches."""

import re
import unicodedata

import pandas as pd

from study.data.patients.ids import distinct
from study.data.readers.image_list import side_of
from study.data.readers.names import FEWEST_PATIENTS
from study.data.readers.view_words import PIECES

_EDITS = (
    "aug(?:ment(?:ed|ation)?)?|[hv]?flip(?:ped)?(?:[-_]?(?:horizontal|vertical|lr|ud|h|v))?|mirror(?:ed)?"
    "|rot(?:ated?|ation)?|zoom(?:ed)?|shift(?:ed)?|translated?|shear(?:ed)?|nois[ey]|blur(?:red)?|bright(?:ness)?"
    "|crop(?:ped)?|scaled?|resized?|invert(?:ed)?|clahe|copy(?: of)?|orig(?:inal)?"
    "|segmented|(?:pre)?processed|enhanced"
)
_SUFFIX = re.compile(r"\.[a-z]\w{1,4}$")
_EDITED_FOLDER = re.compile(rf"(?:{_EDITS})(?:[-_ ]?(?:\d{{1,3}}|images|data(?:set)?))?")
_EDITED_END = re.compile(
    r"(?:[-_.](?:jpe?g|png|bmp|tiff?))?\.rf\.[a-z\d]+$"  # Roboflow's exports.
    rf"|(?:(?:[-_. (]+|(?<=\d))(?:{_EDITS})(?:[-_ (]*\d{{1,3}})?\)?)+$"
)
# In `aug_12_4821` the first number may be the original's, so a number goes only if a word follows it.
_EDITED_START = re.compile(rf"^(?:(?:{_EDITS})(?:[-_ ]?\d{{1,3}}[-_ ]+(?=[a-z])|\d{{0,3}}[-_ ]+))+")
_AUGMENTOR = re.compile(r"^.*_original_(.+)\.\w{3,4}_[a-f\d-]{36}$")
_WHOLE = re.compile(rf"(.*[^\W_][^/]*?)(?<![a-z/])(?:{PIECES})[-_ ]?\d[^/]*")
_FEWEST_ORIGINALS = 5


def plain_paths(images: pd.Series) -> pd.Series:
    """In lower case, and without the suffix."""
    plain = [_SUFFIX.sub("", unicodedata.normalize("NFKC", image).casefold()) for image in images.tolist()]
    return pd.Series(plain, images.index, dtype="str")


def originals(paths: pd.Series, labels: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Each path as it was before any edit; and a key that copies share with each other and with their original."""
    split = [path.rpartition("/") for path in paths.tolist()]
    folders = pd.Series([folder for folder, _, _ in split], paths.index, dtype="str")
    names = pd.Series([name for _, _, name in split], paths.index, dtype="str")
    stems = names.map(lambda name: _EDITED_START.sub("", _EDITED_END.sub("", _AUGMENTOR.sub(r"\1", name))) or name)
    # Any word in front of another file's whole name may be an edit's, as in `elastic_img12`.
    rest = stems.str.replace(r"^[a-z]+[-_ ]+([a-z].*\d)", r"\1", regex=True)
    stems = stems.mask((labels + "/" + rest).isin(labels + "/" + names), rest)
    unedited = folders.map({folder: _without(folder, sides=False) for folder in folders.unique()})
    anywhere = folders.map({folder: _without(folder, sides=True) for folder in folders.unique()})
    is_edited = (stems != names) | (unedited != folders)

    # A copy may be in another set than its original, unless each set has an original of that name.
    keys = labels + "/" + anywhere + "/" + stems
    homes = distinct(unedited.mask(is_edited), keys)
    keys = keys.mask(homes > 1, labels + "/" + unedited + "/" + stems)
    # With no original and few stems, the stem is a class's name, as in `covid_aug_12`.
    is_copy = is_edited & ((homes > 0) | (distinct(stems.where(is_edited), labels) >= _FEWEST_ORIGINALS))
    restored = (unedited + "/" + stems).str.lstrip("/")
    return paths.mask(is_copy, restored), keys.where(is_copy.groupby(keys).transform("any"))


def wholes(paths: pd.Series, labels: pd.Series) -> pd.Series:
    """The clip, volume or slide that each file is a numbered piece of, where its name says so."""
    starts = pd.Series([found and found[1] for found in map(_WHOLE.fullmatch, paths.tolist())], paths.index, "str")
    names = starts.str.replace(r"^.*/", "", regex=True)
    is_named = names.str.contains(r"\d") | (names.nunique() >= FEWEST_PATIENTS)
    # If a class has only one name, as in `covid19_slice12`, that is the class's.
    return starts.where(is_named & (distinct(names, labels) > 1))


def _without(folder: str, sides: bool) -> str:
    kept = (name for name in folder.split("/") if not _EDITED_FOLDER.fullmatch(name) and not (sides and side_of(name)))
    return "/".join(kept)
