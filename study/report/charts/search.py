"""Charts of a search's exploratory trials, which have validation scores alone."""

from collections.abc import Iterator

from dashboards.content import Axis, Chart, Panel, Series
from study.analysis.caveats import marks
from study.analysis.frames import read_search
from study.analysis.results import Results
from study.report.tables import metric_title

_MOST_ARMS = 6


def history(results: Results) -> Iterator[Chart]:
    if (search := read_search(results)) is None:
        return
    column, panels = f"val_{results.plan.spec.select}", []
    for arm, tried in search.dropna(subset=column).sort_values("number").groupby("arm", sort=False):
        finished, stopped = (tried[tried["status"] == status] for status in ("finished", "stopped"))
        series = [
            Series("points", finished["number"].tolist(), finished[column].tolist(), "finished"),
            Series("crosses", stopped["number"].tolist(), stopped[column].tolist(), "stopped early"),
            Series("line", finished["number"].tolist(), finished[column].cummax().tolist(), "best so far"),
        ]
        y = Axis(f"validation {metric_title(results.plan.spec.select)}")
        panels.append(Panel(Axis("trial"), y, [one for one in series if one.x], title=str(arm)))
    counts = ", ".join(f"{count:,} {status}" for status, count in search["status"].value_counts().items())
    caption = f"{counts}. None of these trials enters a comparison.{_cut(panels)}"
    if panels:
        yield Chart(
            "search_history", "Search history", caption, panels[:_MOST_ARMS], marks(results.plan, results.grid_cells)
        )


def importances(results: Results) -> Iterator[Chart]:
    if (table := read_search(results, "search_importances")) is None:
        return
    panels = []
    for arm, rows in table.sort_values("importance", ascending=False).groupby("arm", sort=False):
        bars = Series("bars", rows["importance"].tolist(), list(range(len(rows))))
        panels.append(
            Panel(Axis("importance", limits=(0, 1)), Axis(names=rows["parameter"].tolist()), [bars], title=str(arm))
        )
    caption = f"How much each parameter matters for a top validation score; rough with few trials.{_cut(panels)}"
    yield Chart(
        "importances", "Parameter importances", caption, panels[:_MOST_ARMS], marks(results.plan, results.grid_cells)
    )


def _cut(panels: list[Panel]) -> str:
    return f" {_MOST_ARMS} of {len(panels)} arms." if len(panels) > _MOST_ARMS else ""
