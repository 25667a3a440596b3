"""Divides cases into subgroups by the columns of their label table, in a way that is safe to publish."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from study.config.sections import StudySpec
from study.data.dataset import COLUMN_PREFIX, Dataset, patient_numbers
from study.data.readers.columns import known
from study.data.readers.headings import PERSON, group_rank, is_id, is_row_number, plain, usual
from study.data.readers.labels import spellings
from study.errors import StudyError, suggestion

FEWEST_PATIENTS = 10
RARE = "rare values"
UNKNOWN = "unknown"

_PREFIX = "subgroup:"
_DEFAULT = ("sex", "age", "source")
_SYNONYMS = {"sex": ("gender", "patientsex", "patientgender"), "age": ("patientage", "ageyears")}
# A column with no more numbers than this holds grades or codes, and is not binned.
_MOST_CODES = 8
_MOST_BINS = 4
_PATIENTS_A_BIN = 40
# Also a decimal comma, DICOM's 057Y, and the >89 and 90+ of anonymised ages.
_NUMBER = re.compile(r"[<>≤≥]?=?\s*([-+]?\d+[.,]?\d*(?:e[-+]?\d+)?)\s*(?:\+|y|years?)?", re.IGNORECASE)


def with_subgroup_columns(spec: StudySpec, datasets: Sequence[Dataset], is_demo: bool = False) -> list[Dataset]:
    """Of the label tables' further columns, each dataset keeps those that the study has subgroups by.

    A column must be in one of `datasets` at least. The others are dropped, since they may hold names or reports.
    """
    stated = None if is_demo else spec.analysis.subgroups
    names = [*(_DEFAULT if stated is None else stated)]
    names += ["source"] * spec.split.leave_one_site_out
    chosen: list[dict[str, pd.Series]] = [{} for _ in datasets]
    for name in {plain(name): name for name in names}.values():
        is_stated = name in (stated or ())
        found = [_column(dataset.cases, name) for dataset in datasets]
        if is_stated and all(values is None for values in found):
            raise _no_such_column(name, datasets)
        for dataset, values, own in zip(datasets, found, chosen, strict=True):
            if values is None:
                continue
            if not _holds_ids(name, values, dataset.cases):
                own |= {_PREFIX + name: values} if is_stated or values.nunique() > 1 else {}
            elif is_stated:
                raise StudyError(
                    f"analysis.subgroups must not name ids, and {name!r} tells single patients or images of "
                    f"{dataset.summary.name} apart; name a column such as sex, age or source."
                )
    return [
        replace(dataset, cases=dataset.cases.drop(columns=list(_headings(dataset.cases).values())).assign(**own))
        for dataset, own in zip(datasets, chosen, strict=True)
    ]


def subgroups(cases: pd.DataFrame, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each subgroup of the scored `rows` of `cases`: its name, such as `sex=F`, and its rows.

    Numbers are binned. Values that fewer than `FEWEST_PATIENTS` of these patients have are pooled, and never named.
    """
    patients = pd.Series(patient_numbers(cases)[rows])
    for column in cases.columns[cases.columns.str.startswith(_PREFIX)]:
        name = column.removeprefix(_PREFIX)
        values = cases[column].iloc[rows].reset_index(drop=True)
        if values.isna().all():  # The table of several cohorts has the columns of each.
            continue
        order: list[str] = []
        if (numbers := _measurements(name, values)) is not None:
            order, values = _binned(numbers, patients)
        values = values.fillna(UNKNOWN)
        values = values.mask(patients.groupby(values).transform("nunique") < FEWEST_PATIENTS, RARE)
        members = values.groupby(values).indices
        for value in dict.fromkeys([*order, *sorted(members, key=lambda value: (value == RARE, value == UNKNOWN))]):
            if value in members:
                yield f"{name}={value}", rows[members[value]]


def _headings(cases: pd.DataFrame) -> dict[str, str]:
    """Each heading of the label tables, with its column in `cases`."""
    return {name.removeprefix(COLUMN_PREFIX): name for name in cases.columns if name.startswith(COLUMN_PREFIX)}


def _column(cases: pd.DataFrame, name: str) -> pd.Series | None:
    """The column of that name, with each value in one spelling. None if the data has no such column, or it is blank."""
    columns = {plain(heading): column for heading, column in _headings(cases).items()}
    # These are known under any heading, and in any layout.
    columns |= {role: role for role in ("image", "label", "patient", "source") if role in cases}
    wanted = (plain(name), *_SYNONYMS.get(plain(name), ()))
    if (column := next((columns[heading] for heading in wanted if heading in columns), None)) is None:
        return None
    tidied = {text: re.sub(r"^(-?\d+)\.0+$", r"\1", known(text) or "") for text in cases[column].dropna().unique()}
    values = cases[column].map(tidied).replace("", None).astype("str")
    if values.isna().all():
        return None
    spelled = spellings(Counter(values.dropna()))
    return values.map({text: spelled[text.casefold()] for text in values.dropna().unique()}).astype("str")


def _no_such_column(name: str, datasets: Sequence[Dataset]) -> StudyError:
    filled = [
        heading
        for dataset in datasets
        for heading in _headings(dataset.cases)
        if plain(heading) != plain(name) and _column(dataset.cases, heading) is not None
    ]
    ending = suggestion(name, filled) if filled else "; the data has no label table."
    return StudyError(f"analysis.subgroups must name columns of a label table that have values, not {name!r}{ending}")


def _holds_ids(name: str, values: pd.Series, cases: pd.DataFrame) -> bool:
    """By the heading, or because few patients share a value. Measurements may all differ too, and are no ids."""
    if group_rank(name) == PERSON or plain(name) in usual("image") or (values == cases["patient"]).mean() > 0.5:
        return True
    distinct, patients = values.nunique(), len(np.unique(patient_numbers(cases)[values.notna()]))
    if distinct <= max(patients / 2, _MOST_CODES):
        return group_rank(name) is not None and distinct > max(patients / FEWEST_PATIENTS, _MOST_CODES)
    numbers = _measurements(name, values)
    if numbers is None:
        return True
    if not values.dropna().str.fullmatch(r"\d+").all():
        return False
    is_running = numbers.max() - numbers.min() < 1.1 * distinct
    is_padded = values.str.len().nunique() == 1 and values.str.len().max() >= 5
    return is_id(name) or is_row_number(name) or (distinct >= patients and (is_running or is_padded))


def _measurements(name: str, values: pd.Series) -> pd.Series | None:
    """The values as numbers, if there are many and most are. A word among them, such as `nd`, counts as missing."""
    matches = {text: _NUMBER.fullmatch(text) for text in values.dropna().unique()}
    numbers = {text: float(match[1].replace(",", ".")) for text, match in matches.items() if match}
    is_code = plain(name) in usual("source") or re.search(r"(?<![a-z])(id|code)$|[a-z](Id|ID)$", name)
    if is_code or len(numbers) <= max(_MOST_CODES, 0.8 * len(matches)):
        return None
    found = values.map(numbers).astype(float)
    return found.where(np.isfinite(found))


def _binned(numbers: pd.Series, patients: pd.Series) -> tuple[list[str], pd.Series]:
    """The bins' names in order, and each row's. The edges are rounded quantiles, and the outer bins are open."""
    of_patients = numbers.groupby(patients).median().dropna().to_numpy()
    bins = int(np.clip(len(of_patients) // _PATIENTS_A_BIN, 2, _MOST_BINS))
    # Round to a step of 1, 2 or 5 times a power of ten, of which the middle four fifths span eight or more.
    spread = np.ptp(np.quantile(of_patients, [0.1, 0.9])) or np.ptp(of_patients) or 1
    power = 10 ** np.floor(np.log10(spread / 8))
    step = max(factor * power for factor in (1, 2, 5) if factor == 1 or factor * power <= spread / 8)
    step = max(step, 1) if (numbers.dropna() % 1 == 0).all() else step
    quantiles = np.quantile(of_patients, np.arange(1, bins) / bins)
    edges = np.maximum(np.round(quantiles / step), np.floor(of_patients.min() / step) + 1) * step
    texts = list(dict.fromkeys(f"{edge + 0:.12g}" for edge in edges))
    names = [f"under {texts[0]}", *(f"{low} to under {high}" for low, high in pairwise(texts)), f"{texts[-1]} or more"]
    places = np.searchsorted(list(map(float, texts)), numbers, side="right")
    return names, pd.Series(np.array(names)[places], dtype="str").where(numbers.notna())
