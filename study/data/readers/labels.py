"""Turns a reader's rows into one row per image, with the study's classes."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from study.config.sections import DataSpec
from study.data.faults import Fault
from study.data.readers.image_list import NO_FINDING, ImageList, Row, label_of
from study.errors import StudyError, require_known, suggestion

FORMULA_ERRORS = {"#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}
BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-", *FORMULA_ERRORS}

_NUMERALS = str.maketrans("０１２３４５６７８９．\N{MINUS SIGN}", "0123456789.-")


def settle(listed: ImageList, spec: DataSpec) -> ImageList:
    """The rows sorted by image, with labels renamed and checked, and equal rows collapsed."""
    counts = Counter(row.label for row in listed.entries)
    multilabel = listed.multilabel if spec.multilabel is None else spec.multilabel
    if listed.multilabel and not multilabel and any("|" in label for label in counts):
        raise StudyError("data.multilabel is false, and some images have several labels; remove the key.")
    namer = _Namer(counts, listed.known, spec, multilabel)
    verdicts = {label: namer.judge(label) for label in counts}
    settled = replace(listed, entries=[], faults=[*listed.faults], findings=[*listed.findings])
    settled.multilabel, settled.positive = multilabel, namer.name(spec.positive or "", rename=False) or None
    if not spec.positive and listed.positive and (positive := namer.name(listed.positive)) in namer.kept:
        settled.positive = positive

    by_image: dict[str, list[Row]] = defaultdict(list)
    for row in listed.entries:
        verdict = verdicts[row.label]
        if isinstance(verdict, Fault):
            settled.faults.append(replace(verdict, where=row.image))
        else:
            by_image[row.image].append(row if verdict == row.label else row._replace(label=verdict))
    repeated = ignored = 0
    for image, (row, *others) in sorted(by_image.items()):
        if any(other != row for other in others):
            settled.faults.append(Fault("conflicting rows", image, _conflict([row, *others])))
        elif row.label in namer.ignored:
            ignored += 1
        else:
            settled.entries.append(row)
            repeated += len(others)
    for name in sorted(namer.ignored):
        require_known(name, [*namer.counts, *(namer.allowed or ())], "data.ignore must name classes of the data")
    settled.note("repeated_rows", repeated, f"Rows that repeat another, and count once: {repeated:,}.")
    settled.note("ignored", ignored, f"Images of the classes in data.ignore, left out: {ignored:,}.")
    if spec.per_class:
        total, settled.entries = len(settled.entries), _subset(settled.entries, spec.per_class)
        cut = total - len(settled.entries)
        settled.note("subset", cut, f"data.per_class keeps {len(settled.entries):,} of {total:,} images.")
    return settled


def encode(labels: pd.Series, multilabel: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    """Class indices, or (images, classes) of 0 and 1; and the classes, sorted."""
    codes, names = pd.factorize(labels, sort=True)
    if not multilabel:
        return codes.astype(np.int64), tuple(names)
    sets = [set(name.split("|")) for name in names]
    classes = tuple(sorted(set().union(*sets) - {NO_FINDING}))
    table = np.array([[name in present for name in classes] for present in sets], np.uint8)
    return table.reshape(len(sets), len(classes))[codes], classes


def tidy(name: str) -> str:
    """Without what the eye cannot see: extra spaces, and accents stored apart from their letters, as macOS does."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def spellings(counts: Counter[str]) -> dict[str, str]:
    """Letter case does not tell names apart: the commonest spelling stands for the others."""
    return {name.casefold(): name for name in sorted(counts, key=lambda name: (counts[name], name))}


class _Namer:
    def __init__(self, labels: Counter[str], known: Iterable[str], spec: DataSpec, multilabel: bool) -> None:
        self.multilabel = multilabel
        written: Counter[str] = Counter()
        for label, count in labels.items():
            written.update(dict.fromkeys(self._parts(label), count))
        stated = [NO_FINDING, *known, *spec.rename.values(), *(spec.classes or ())]
        self.spelling = spellings(written) | {whole(name).casefold(): name for name in stated}
        self.renamed = {whole(old).casefold(): new for old, new in spec.rename.items()}
        self.ignored = {self.name(name, rename=False) for name in spec.ignore}
        self.counts: Counter[str] = Counter()
        for name, count in written.items():
            self.counts[self.name(name)] += count
        self.kept = set(self.counts) - self.ignored
        defined = [*map(self.name, known), *spec.rename.values()] if known else None
        self.allowed = [self.name(name, rename=False) for name in spec.classes] if spec.classes else defined

    def name(self, written: str, rename: bool = True) -> str:
        name = self.renamed.get(whole(written).casefold(), written) if rename else written
        return self.spelling.get(whole(name).casefold(), name)

    def judge(self, label: str) -> str | Fault:
        """The label under the study's names, or what is wrong with it."""
        names = {self.name(part) for part in self._parts(label) if part.casefold() not in BLANKS - self.renamed.keys()}
        if not names:
            return Fault("blank label", "", f"{label!r} is no label" if label else "it has no label")
        if self.multilabel:
            names -= {NO_FINDING, *self.ignored}
        for name in sorted(names - self.ignored):
            if cause := self._doubt(name):
                return Fault("unknown label", "", cause)
        return label_of(sorted(names))

    def _doubt(self, name: str) -> str | None:
        if self.allowed:
            return None if name in self.allowed else f"{name!r} is not a class{suggestion(name, self.allowed)}"
        # With too few images to split, a typo is likelier than a class, unless the study has named it.
        if self.counts[name] < 3 and name not in self.renamed.values():
            common = [other for other, count in self.counts.items() if count >= 5 * self.counts[name]]
            for near in difflib.get_close_matches(name, common, n=1, cutoff=0.75):
                return f"{name!r} is rare and resembles {near!r}; if it is a class, list it in data.classes"
        return None

    def _parts(self, label: str) -> list[str]:
        return [whole(tidy(part)) for part in (label.split("|") if self.multilabel else [label])]


def whole(name: str) -> str:
    """One spelling for a whole number: pandas writes 1 as 1.0 when its column has a blank, and NumPy as 1.00e+00."""
    text = name.translate(_NUMERALS)
    if re.fullmatch(r"-?\d(\.\d+)?[eE][+-]0\d", text) and float(text).is_integer():
        return str(int(float(text)))
    number = re.fullmatch(r"(?:\+|(-))?(\d+)(?:,00?|\.0+)?", text)
    return f"{number[1] or ''}{number[2]}" if number else name


def _conflict(rows: list[Row]) -> str:
    columns = zip(Row._fields, zip(*rows, strict=True), strict=True)
    different = ((name.replace("official", "split"), dict.fromkeys(values)) for name, values in columns)
    causes = [f"its {name} is {' and '.join(map(repr, values))}" for name, values in different if len(values) > 1]
    if len({row.label for row in rows}) > 1:
        causes.append("if each row is a finding, set data.multilabel to true")
    return "; ".join(causes)


def _subset(rows: list[Row], per_class: int) -> list[Row]:
    """Rarest class first, since an image of multi-label data also counts towards its commoner findings."""
    members: dict[str, list[int]] = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(rows)).tolist():
        for name in rows[index].label.split("|"):
            members[name].append(index)
    kept: set[int] = set()
    for indices in sorted(members.values(), key=len):
        lacking = max(per_class - len(kept.intersection(indices)), 0)
        kept.update([index for index in indices if index not in kept][:lacking])
    return [rows[index] for index in sorted(kept)]
