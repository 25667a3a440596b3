"""Writes search.parquet and search_importances.parquet, from the journal."""

import pandas as pd

from study.analysis.frames import typed
from study.base.atomic import replacing
from study.plan.planner import Planner
from study.search.cell_search import CellSearch
from study.search.journal import Journal


def write_search_tables(planner: Planner, searches: list[CellSearch]) -> None:
    """A trial's row has all its parameters, since a default can depend on a proposed value."""
    spec, journal = planner.spec, Journal.load(planner.folder)
    trials = [
        {"trial": a.id, "arm": a.arm, "number": a.number, "status": a.status}
        | search.point.having(a.params, spec).settings.with_precision(planner.precision).params
        | {f"val_{spec.select}": a.value, "steps_trained": a.steps, "seconds": a.seconds, "error": a.error}
        for search in searches
        for a in journal.ended(search.id, search.budget)
    ]
    importances = [
        (search.point.name, parameter, importance)
        for search in searches
        for parameter, importance in journal.importances.get(search.id, {}).items()
    ]
    tables = {
        "search": typed(trials) if trials else pd.DataFrame(columns=["trial", "arm", "number", "status"]),
        "search_importances": pd.DataFrame(importances, columns=["arm", "parameter", "importance"]),
    }
    for name, table in tables.items():
        with replacing(planner.folder.path / f"{name}.parquet") as draft:
            table.to_parquet(draft, index=False)
