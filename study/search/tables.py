"""Writes search.parquet, search_importances.parquet and optuna.db, from the journal."""

import pandas as pd

from study.analysis.frames import typed
from study.base.atomic import replacing
from study.base.hashing import file_digest
from study.plan.planner import Planner
from study.search.cell_search import CellSearch
from study.search.journal import DATABASE, Journal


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
    _update_database(planner, searches, journal)


def _update_database(planner: Planner, searches: list[CellSearch], journal: Journal) -> None:
    path = planner.folder.path / DATABASE
    if path.exists() and file_digest(path) == journal.database:
        return
    from study.search.database import write_database  # Late, so that a run with nothing to do is spared Optuna.

    assert planner.spec.search
    write_database(path, [search for search in searches if search.budget], planner.spec.search.space, journal)
    journal.database = file_digest(path)
    journal.save(planner.folder)
