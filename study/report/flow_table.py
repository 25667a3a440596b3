"""The flow table: from the files that were found to the images and patients of each set."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from dashboards.content import Table
from study.analysis.flow import count_cases, exclusions, rows_by_set
from study.analysis.results import Results
from study.data.summary import DataSummary

_SET_TITLES = {"train": "training", "val": "validation"}


def flow_table(results: Results) -> Table:
    """The study's own data, and then each cohort. Those have no sets."""
    plan, protocol = results.plan, results.protocols[0]
    sets = rows_by_set(results.cases, results.splits[results.splits["protocol"] == protocol])
    header = ["data", "step", "images", "patients"]
    header += (f"{_SET_TITLES.get(name, name)} {unit}" for name in sets for unit in ("images", "patients"))
    rows = [[plan.data.name, *row] for row in _steps(plan.data, results.cases, sets)]
    for name, cohort in results.cohorts.items():
        rows += ([name, *row] for row in _steps(cohort.data, cohort.cases, {}))
    rows = [row + [""] * (len(header) - len(row)) for row in rows]

    notes = []
    if results.repeats > 1:
        notes.append(f"The sets are those of the first {'fold' if plan.spec.split.folds else 'repeat'}.")
        if not results.has_one_test_set and "ever tested" not in sets:
            notes.append("Every image is in some test set.")
    if len(results.protocols) > 1:
        notes.append(f"They are of the protocol {protocol}.")
    if "unused" in sets:
        notes.append("Unused images share a patient or a copy with the test set.")
    if any(cell.params["train_fraction"] < 1 for cell in plan.cells.values()):
        notes.append("A cell with a train_fraction below 1 uses that share of the training images.")
    if any(cases["patient"].isna().any() for cases in (results.cases, *results.cohort_cases.values())):
        notes.append("Where images have no patient id, a group of near-identical images counts as one patient.")
    notes.append("A patient counts in each class that they have an image of.")
    first = 0 if plan.cohorts else 1
    return Table(
        name="flow",
        title="From files to images and patients",
        header=header[first:],
        rows=[row[first:] for row in rows],
        labels=2 - first,
        marked=[index for index, row in enumerate(rows) if row[1] == "included"],
        notes=notes,
    )


def _steps(data: DataSummary, cases: pd.DataFrame, sets: Mapping[str, np.ndarray]) -> Iterator[list[str]]:
    left_out = exclusions(data)
    yield ["files found", f"{data.images + sum(left_out.values()):,}"]
    yield from ([f"left out: {reason}", f"{count:,}"] for reason, count in left_out.items())
    columns = [count_cases(data, cases, rows) for rows in (np.arange(len(cases)), *sets.values())]
    for name in columns[0]:
        counts = (f"{count:,}" for column in columns for count in column[name])
        yield ["included" if name is None else f"class {name}", *counts]
