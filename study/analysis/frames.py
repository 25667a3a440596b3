"""The tables that programs read: trials, summary and comparisons."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from study.analysis.caveats import marks
from study.analysis.comparisons import COLUMNS
from study.analysis.selectors import CANDIDATE, is_leaky, protocol_of
from study.analysis.statistics import ALPHA, NO_SPREAD
from study.plan import Cell
from study.settings import value_text

if TYPE_CHECKING:
    from study.analysis.results import Results

_FACTS = {"best_epoch": "epoch", "parameters": "parameters", "seconds": "seconds", "score_seconds": "score_seconds"}
_OURS = {
    *("trial", "cell", "cell_name", "repeat", "status", "phase", "number", "steps_trained", "error", "mlflow_run_id"),
    *("clinical_threshold", "failed", "pending", "baseline_cell", "baseline_name", "synthetic", "leaky", "caveats"),
    *_FACTS,
    *COLUMNS,
}


def trials_frame(results: "Results") -> pd.DataFrame:
    found = list(results.by_trial.values())
    cells = _cell_columns(results, list(results.plan.cells.values()), with_params=True)
    cells = cells.set_index("cell", drop=False).loc[[result.trial.cell for result in found]].reset_index(drop=True)
    trials = pd.DataFrame(
        [(r.trial.id, r.trial.repeat, r.status) for r in found], columns=["trial", "repeat", "status"]
    )
    metrics = pd.DataFrame([result.metrics for result in found], columns=results.metric_columns, dtype=float)
    facts = {name: [r.facts.get(key) if r.scored else None for r in found] for name, key in _FACTS.items()}
    numbers = pd.DataFrame({"clinical_threshold": [result.threshold for result in found], **facts}, dtype=float)
    errors = pd.Series([result.facts.get("error") for result in found], dtype="str", name="error")
    return pd.concat([trials, cells, metrics, numbers, errors], axis=1)


def read_search(results: "Results", name: str = "search") -> pd.DataFrame | None:
    """A table that the search wrote, if the study has one and it has rows."""
    path = results.folder.path / f"{name}.parquet"
    table = pd.read_parquet(path) if results.plan.spec.search and path.exists() else None
    return table if table is not None and len(table) else None


def with_search(results: "Results", trials: pd.DataFrame) -> pd.DataFrame:
    """Appends the exploratory trials, each with its arm's settings and its own proposals."""
    if results.plan.spec.search is None:
        return trials
    rows = trials.assign(phase="confirm").to_dict("records")
    if (search := read_search(results)) is not None:
        arms = {arm_name(cell): cell for cell in results.plan.cells.values()}
        own = ("trial", "number", "status", "seconds", "steps_trained", "error", f"val_{results.plan.spec.select}")
        for tried in search.to_dict("records"):
            arm = arms.get(name_of_arm := tried.pop("arm"))
            settings = {name: value for name, value in tried.items() if name not in own}
            settings = arm.params | settings | arm.axes if arm else settings
            rows.append(
                {_column(name): value for name, value in settings.items() if name != CANDIDATE}
                | (_marks(results, arm) if arm else {"synthetic": results.plan.synthetic})
                | {name: tried.get(name) for name in own}
                | {"cell_name": name_of_arm, "repeat": 0, "phase": "search"}
            )
    return typed(rows)


def arm_name(cell: Cell) -> str:
    """The name of the grid's cell that a search's candidate came from."""
    return (cell.name.rpartition(" · ")[0] or cell.params["method"]) if CANDIDATE in cell.axes else cell.name


def summary_frame(results: "Results") -> pd.DataFrame:
    cells, trials = list(results.plan.cells.values()), results.planned
    table = _cell_columns(results, cells).set_index("cell")
    for name, status in {"n": "finished", "failed": "failed", "pending": "pending"}.items():
        table[name] = (trials["status"] == status).groupby(trials["cell"]).sum()
    finished = trials[trials["status"] == "finished"].groupby("cell")
    table = table.join(finished[["parameters", "seconds", "score_seconds"]].mean())

    values, n = finished[results.metric_columns], table["n"].to_numpy(float)[:, None]
    # A mean over the repeats in which a metric happens to be defined would flatter the cell.
    whole = values.count().reindex(table.index).to_numpy(float) == n
    mean, sd = (np.where(whole, x.reindex(table.index).to_numpy(float), np.nan) for x in (values.mean(), values.std()))
    ratio = np.array([[results.evidence.designs[protocol_of(cell)].test_to_train] for cell in cells])
    half = stdtrit(n - 1, 1 - ALPHA / 2) * np.where(sd > NO_SPREAD, sd, np.nan) * np.sqrt(1 / n.clip(1) + ratio)
    parts = {"mean": mean, "sd": sd, "low": (mean - half).clip(0), "high": (mean + half).clip(max=1)}
    columns = {f"{name}_{kind}": x[:, k] for k, name in enumerate(results.metric_columns) for kind, x in parts.items()}
    return table.join(pd.DataFrame(columns, table.index)).copy().reset_index()


def comparisons_frame(results: "Results") -> pd.DataFrame:
    compared, cells = results.compared, list(results.plan.cells.values())
    table = _cell_columns(results, cells).set_index("cell").loc[[row.cell.id for row in compared]].reset_index()
    table["caveats"] = pd.Series([marks(results.plan, (row.cell, row.baseline)) for row in compared], dtype="str")
    table["baseline_cell"] = pd.Series([row.baseline.id for row in compared], dtype="str")
    table["baseline_name"] = pd.Series([row.baseline.name for row in compared], dtype="str")
    for name, kind in COLUMNS.items():
        table[name] = pd.Series([getattr(row, name) for row in compared], dtype=kind)
    return table


def _cell_columns(results: "Results", cells: Sequence[Cell], with_params: bool = False) -> pd.DataFrame:
    def row(cell: Cell) -> dict[str, Any]:
        settings = cell.axes | (cell.params if with_params else {}) | cell.axes
        named = {_column(name): value for name, value in settings.items()}
        return {"cell": cell.id, "cell_name": cell.name, **named, **_marks(results, cell)}

    return typed([row(cell) for cell in cells])


def _marks(results: "Results", cell: Cell) -> dict[str, Any]:
    return {"synthetic": results.plan.synthetic, "leaky": is_leaky(cell), "caveats": marks(results.plan, [cell])}


def _column(name: str) -> str:
    """A user's axis or parameter gives way to a column of ours."""
    return f"param_{name}" if name in _OURS or name.startswith(("val_", "test_", "param_")) else name


def typed(rows: list[dict[str, Any]]) -> pd.DataFrame:
    names = dict.fromkeys(name for row in rows for name in row)
    return pd.DataFrame({name: _one_type(row.get(name) for row in rows) for name in names})


def _one_type(given: Iterable[Any]) -> pd.Series:
    """Parquet has one type a column, so a mix such as `[auto, 0.5]` becomes text."""
    values = [None if value is pd.NA or value != value else value for value in given]
    kinds = {type(value) for value in values if value is not None}
    if kinds <= {int, float} or kinds == {bool}:
        return pd.Series(values, dtype=None if kinds else float)
    return pd.Series([None if value is None else value_text(value) for value in values], dtype="str")
