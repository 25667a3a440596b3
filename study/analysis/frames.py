"""The tables that programs read: trials, summary and comparisons."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from study.analysis.caveats import is_leaky, marks
from study.analysis.comparisons import COLUMNS, Comparison
from study.analysis.evidence import Evidence, Score
from study.analysis.outcomes import Outcomes
from study.analysis.selection import best_cell
from study.analysis.trials import PARTS
from study.config.sections import CANDIDATE
from study.config.value_text import value_text
from study.plan.plan import Cell

_OF_RECORD = ("best_epoch", "parameters", "seconds", "score_seconds")
_OURS = {
    *("trial", "cell", "cell_name", "repeat", "status", "phase", "number", "steps_trained", "error", "mlflow_run_id"),
    *("clinical_threshold", "failed", "pending", "baseline_cell", "baseline_name", "synthetic", "leaky", "caveats"),
    "leader",
    *_OF_RECORD,
    *COLUMNS,
}


def trials_frame(results: Outcomes) -> pd.DataFrame:
    found = list(results.by_trial.values())
    cells = _cell_columns(results, list(results.plan.cells.values()), with_params=True)
    cells = cells.set_index("cell", drop=False).loc[[result.trial.cell for result in found]].reset_index(drop=True)
    trials = pd.DataFrame(
        [(r.trial.id, r.trial.repeat, r.status) for r in found], columns=["trial", "repeat", "status"]
    )
    metrics = pd.DataFrame([result.metrics for result in found], columns=results.metric_columns, dtype=float)
    records = (result.record for result in found)
    rows = [(r.epoch, r.parameters, r.seconds, r.score_seconds) if r else [None] * len(_OF_RECORD) for r in records]
    numbers = pd.DataFrame(rows, columns=_OF_RECORD, dtype=float)
    numbers.insert(0, "clinical_threshold", pd.Series([result.threshold for result in found], dtype=float))
    errors = pd.Series([result.error for result in found], dtype="str", name="error")
    return pd.concat([trials, cells, metrics, numbers, errors], axis=1)


def read_search(results: Outcomes, name: str = "search") -> pd.DataFrame | None:
    """A table that the search wrote, if the study has one and it has rows."""
    path = results.folder.path / f"{name}.parquet"
    table = pd.read_parquet(path) if results.plan.spec.search and path.exists() else None
    return table if table is not None and len(table) else None


def with_search(results: Outcomes, trials: pd.DataFrame) -> pd.DataFrame:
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


def summary_frame(results: Outcomes, evidence: Evidence, trials: pd.DataFrame) -> pd.DataFrame:
    cells = list(results.plan.cells.values())
    table = _cell_columns(results, cells).set_index("cell")
    table["leader"] = table.index == (leader.id if (leader := best_cell(results)) else None)
    for name, status in {"n": "finished", "failed": "failed", "pending": "pending"}.items():
        table[name] = (trials["status"] == status).groupby(trials["cell"]).sum()
    finished = trials[trials["status"] == "finished"].groupby("cell")
    table = table.join(finished[["parameters", "seconds", "score_seconds"]].mean())

    sd = finished[results.metric_columns].std(skipna=False).reindex(table.index).to_numpy(float)
    places = [name.split("_", 1) for name in results.metric_columns]
    measured = ({part: evidence.scores(cell, part) for part in PARTS} for cell in cells)
    scores = np.array([[found[part].get(metric, Score()) for part, metric in places] for found in measured])
    parts = {"mean": scores[..., 0], "sd": sd, "low": scores[..., 1], "high": scores[..., 2]}
    columns = {f"{name}_{kind}": x[:, k] for k, name in enumerate(results.metric_columns) for kind, x in parts.items()}
    return table.join(pd.DataFrame(columns, table.index)).copy().reset_index()


def comparisons_frame(results: Outcomes, compared: list[Comparison]) -> pd.DataFrame:
    cells = list(results.plan.cells.values())
    table = _cell_columns(results, cells).set_index("cell").loc[[row.cell.id for row in compared]].reset_index()
    table["caveats"] = pd.Series([marks(results.plan, (row.cell, row.baseline)) for row in compared], dtype="str")
    table["baseline_cell"] = pd.Series([row.baseline.id for row in compared], dtype="str")
    table["baseline_name"] = pd.Series([row.baseline.name for row in compared], dtype="str")
    for name, kind in COLUMNS.items():
        table[name] = pd.Series([getattr(row, name) for row in compared], dtype=kind)
    return table


def _cell_columns(results: Outcomes, cells: Sequence[Cell], with_params: bool = False) -> pd.DataFrame:
    def row(cell: Cell) -> dict[str, Any]:
        settings = cell.axes | (cell.params if with_params else {}) | cell.axes
        named = {_column(name): value for name, value in settings.items()}
        return {"cell": cell.id, "cell_name": cell.name, **named, **_marks(results, cell)}

    return typed([row(cell) for cell in cells])


def _marks(results: Outcomes, cell: Cell) -> dict[str, Any]:
    plan = results.plan
    return {"synthetic": plan.synthetic, "leaky": is_leaky(plan, cell), "caveats": marks(plan, [cell])}


def _column(name: str) -> str:
    """An axis or parameter with the name of one of our columns gets a prefix."""
    return f"param_{name}" if name in _OURS or name.startswith(("val_", "test_", "param_")) else name


def typed(rows: list[dict[str, Any]]) -> pd.DataFrame:
    names = dict.fromkeys(name for row in rows for name in row)
    return pd.DataFrame({name: _one_type(row.get(name) for row in rows) for name in names})


def _one_type(given: Iterable[Any]) -> pd.Series:
    """Parquet has one type per column, so a mix such as `[auto, 0.5]` becomes text."""
    values = [None if value is pd.NA or value != value else value for value in given]
    kinds = {type(value) for value in values if value is not None}
    if kinds <= {int, float} or kinds == {bool}:
        return pd.Series(values, dtype=None if kinds else float)
    return pd.Series([None if value is None else value_text(value) for value in values], dtype="str")
