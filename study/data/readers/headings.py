"""What the heading of a table's column says about it."""

import re
import unicodedata

from study.config.sections import Role

# Each role's usual headings, the most telling first. A patient's has too many forms to list.
USUAL: dict[Role, str] = {
    "image": "image, image path, file path, path, file name, file, image file, image name, image index, image id, "
    "img, img path, images",
    "label": "label, labels, class, class name, finding labels, diagnosis, dx, finding, findings, category, target",
    "split": "split, set, subset, partition",
    "source": "source, site, site id, hospital, centre, center, institution, origin",
}

_UID = "(u{0,2}ids?|guid|identifier|identification|identifiant|key|barcode)"
_ID = f"({_UID}|code|no|nr|nbr|num|number|nummer|numero|name|ref|index|idx|pseudonym|hash|mrn)"
_MADE = r"(anon(ymi[sz]ed|ymous)?|deid(entified)?|pseudo(nymi[sz]ed)?|hashed|masked|unique|new|orig(inal)?|study|\d+)"
_PERSON = (
    "(pa[tcz]ient(s|en|e)?|subjects?|subj|sujet|participant|person|individual|volunteer|proband(en)?|donor|animal|患者)"
)
# What images are grouped by, the widest first: a patient has cases, and a case has lesions or examinations.
_GROUPS = [
    re.compile(f"{_MADE}?({form}){_MADE}?")
    for form in (
        f"{_PERSON}{_ID}?|.*{_PERSON}{_MADE}?{_ID}{{1,2}}|(pat|pt|sub){_ID}|{_ID}(de|del|do|du)?{_PERSON}"
        f"|mrn|pid|empi|(medicalrecord|nhs|chart){_ID}",
        f"case{_ID}?|.*case{_UID}|(case)?submitter{_UID}",
        f"lesion{_ID}",
        f"pat|pt|sub|(study|exam|examination|encounter|admission|record|eye)(instance)?{_UID}|study|exam|accession{_ID}?",
        f"(series|scan|volume|video|clip|recording|slide|wsi|specimen|sample|group)(instance)?{_UID}"
        "|(video|clip|slide|wsi)(name)?",
        _UID,
    )
]
PERSON, CASE, LESION, EXAMINATION, SERIES, ANY_ID = range(len(_GROUPS))
# The rank of a column whose values look like ids, though its heading does not.
UNNAMED = len(_GROUPS)

_FACT = re.compile(
    "(image|file|patient)?(url|link|format|size|width|height|bytes|licen[cs]e|attribution|copyright|age|sex|gender)"
    "|(fe)?male|left|right|frontal|lateral|ap|pa|(study|exam|birth)?(date|time)"
)
_CORNER = re.compile("b?box.*|[xy](min|max|[012])?|(min|max)[xy]")


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold())


def usual(role: Role) -> list[str]:
    return [plain(name) for name in USUAL.get(role, "").split(",") if name]


def group_rank(heading: str) -> int | None:
    """`PERSON` for a patient's id in any usual spelling, more for the id of a part of a patient, or else None."""
    name = plain(re.sub(r"\(.*?\)", "", heading[:100]))
    return next((rank for rank, form in enumerate(_GROUPS) if form.fullmatch(name)), None)


def is_id(heading: str) -> bool:
    """Whether numbers under it are names, and not measurements."""
    name = plain(heading)
    return name in usual("image") or group_rank(heading) is not None or bool(re.search(f"({_ID}|folder)$", name))


def is_row_number(heading: str) -> bool:
    """What pandas and R write before the first column."""
    return bool(re.fullmatch(r"(unnamed\d+|index|x)?", plain(heading)))


def is_fact(heading: str) -> bool:
    """Whether it describes a file or a person, and so is neither a label nor an id."""
    return bool(_FACT.fullmatch(plain(heading)))


def is_presence(heading: str) -> bool:
    """Whether it says if the row's finding is there, in a table with a row for every image and finding."""
    return plain(heading) in ("present", "presence", "ispresent", "value")


def is_corner(heading: str) -> bool:
    return bool(_CORNER.fullmatch(plain(heading)))
