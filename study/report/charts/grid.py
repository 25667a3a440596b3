"""Charts of scores across the grid."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from dashboards.content import Axis, Chart, Matrix, Panel, Series
from study.analysis.caveats import marks
from study.analysis.matching import protocol_of
from study.analysis.results import Results
from study.config.value_text import setting_name, value_text
from study.plan.plan import Cell
from study.report.answer import baseline_name
from study.report.tables import metric_title

MOST_ROWS, MOST_COLOURS, MOST_PANELS = 24, 10, 3
_MOST_NAMES, _MOST_TEXTS = 30, 100
T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def bars(results: Results) -> Iterator[Chart]:
    metric, summary = _metric(results), results.summary.set_index("cell")
    scored = [cell for cell in results.grid_cells if not math.isnan(results.mean(cell, metric))]
    if len(scored) < 2:
        return
    kept = {cell.id for cell in results.ranked(scored)[:MOST_ROWS]}
    cells, decided = [cell for cell in scored if cell.id in kept], {r.cell.id for r in results.compared if r.decided}
    series = []
    for label, members in grouped(cells, _colouring(results)).items():
        mean, low, high = (
            summary.loc[[c.id for c in members], f"{metric}_{k}"].tolist() for k in ("mean", "low", "high")
        )
        stars = ["*" * (cell.id in decided) for cell in members]
        series.append(Series("bars", mean, [cells.index(cell) for cell in members], label, low, high, stars))
    caption = "Means with 95% intervals. * differs from its baseline after Holm's adjustment."
    caption += f" The {MOST_ROWS} that lead on validation." if len(scored) > MOST_ROWS else ""
    panel = Panel(Axis(_title(results), limits=(0, 1)), Axis(names=[cell.name for cell in cells]), series)
    yield Chart("scores", "Scores", caption, [panel], marks(results.plan, cells))


def differences(results: Results) -> Iterator[Chart]:
    rows = [row for row in results.compared if not math.isnan(row.difference)]
    if not rows:
        return
    kept = {row.cell.id for row in sorted(rows, key=lambda row: (not row.decided, -abs(row.difference)))[:MOST_ROWS]}
    shown = [row for row in rows if row.cell.id in kept]
    series = [Series("guide", [0.0], [])]
    for label, members in grouped(enumerate(shown), lambda pair: pair[1].verdict.partition(":")[0]).items():
        x, low, high = ([getattr(row, name) for _, row in members] for name in ("difference", "low", "high"))
        series.append(Series("estimates", x, [place for place, _ in members], label, low, high))
    caption = f"Paired differences from {baseline_name(shown[0])}, with 95% intervals."
    caption += f" The {MOST_ROWS} largest." if len(rows) > MOST_ROWS else ""
    panel = Panel(Axis(f"difference in {_title(results)}"), Axis(names=[row.cell.name for row in shown]), series)
    yield Chart("differences", "Against the baseline", caption, [panel], marks(results.plan, (r.cell for r in shown)))


def trends(results: Results) -> Iterator[Chart]:
    """A chart for each axis that has an order: numbers, and backbones as the study lists them."""
    ordered = [name for name in results.varying if _is_numeric(results.axes[name]) or name == "backbone"]
    for number, name in enumerate(ordered[:MOST_PANELS], 1):
        values, numeric = results.axes[name], _is_numeric(results.axes[name])
        if not numeric and len(values) > _MOST_NAMES:
            continue
        values = sorted(values) if numeric else values
        places = [float(value if numeric else place) for place, value in enumerate(values)]
        axis = (
            Axis(name, log=0 < 30 * values[0] <= values[-1]) if numeric else Axis(name, list(map(value_text, values)))
        )
        hue, panels = _hue(results, but=name), []
        for title, cells in _by_protocol(results).items():
            series = []
            for label, members in grouped(cells, _namer(hue)).items():
                at = grouped(members, lambda cell, name=name: cell.axes[name])  # type: ignore[misc]
                mean, low, high = np.array([_pooled(results, at[value]) for value in values]).T
                if not np.isnan(mean).all():
                    band = low.tolist(), high.tolist()
                    series.append(Series("marked_line", places, mean.tolist(), label, *band))
            panels += [Panel(axis, Axis(_title(results)), series, title=title)] if series else []
        if panels:
            caption = f"Means with 95% intervals{_averaged(results, name, hue)}."
            yield Chart(f"trend_{number}", f"Score by {name}", caption, panels, marks(results.plan, results.grid_cells))


def heat_map(results: Results) -> Iterator[Chart]:
    axes = [name for name in results.varying if name != "protocol" and len(results.axes[name]) <= _MOST_NAMES]
    if len(axes) < 2:
        return
    down, across = sorted(axes, key=lambda name: -len(results.axes[name]))[:2]
    maps = {}
    for title, cells in _by_protocol(results).items():
        at = grouped(cells, lambda cell: (cell.axes[down], cell.axes[across]))
        maps[title] = np.array(
            [[_pooled(results, at[y, x])[0] for x in results.axes[across]] for y in results.axes[down]]
        )
    if np.isnan(every := np.array(list(maps.values()))).all():
        return
    x, y = (Axis(name, list(map(value_text, results.axes[name]))) for name in (across, down))
    low, high = float(np.nanmin(every)), float(np.nanmax(every))
    panels = []
    for title, means in maps.items():
        texts = [["" if math.isnan(mean) else f"{mean:.3f}" for mean in row] for row in means]
        matrix = Matrix(means.tolist(), texts if means.size <= _MOST_TEXTS else None, (low, high))
        panels.append(Panel(x, y, matrix=matrix, title=title))
    caption = f"Mean {_title(results)}, from {low:.3f} (light) to {high:.3f} (dark){_averaged(results, down, across)}."
    yield Chart("heat_map", f"Score by {down} and {across}", caption, panels, marks(results.plan, results.grid_cells))


def precision_recall(results: Results) -> Iterator[Chart]:
    """A panel for each way to group the cells, such as the backbone's family or the sampler."""
    data = results.plan.data
    of = "" if data.positive is None else data.classes[data.positive]
    x, y = (f"test_{metric}_{of}" if of else f"test_{metric}" for metric in ("sensitivity", "precision"))
    cells = [cell for cell in results.grid_cells if not math.isnan(results.mean(cell, x) + results.mean(cell, y))]
    groupings = {name: grouped(cells, _family if name == "backbone" else _namer(name)) for name in results.varying}
    panels: list[Panel] = []
    colours = 0
    for name, groups in groupings.items():
        if len(groups) > 1 and colours + len(groups) <= MOST_COLOURS and len(panels) < MOST_PANELS:
            colours += len(groups)
            series = [
                Series("points", [results.mean(c, x) for c in members], [results.mean(c, y) for c in members], label)
                for label, members in groups.items()
            ]
            panels.append(Panel(Axis("recall (sensitivity)"), Axis("precision"), series, title=f"by {name}"))
    if panels and len(cells) > 2:
        caption = f"A point per cell: mean test scores, {f'of {of}' if of else 'macro averages'}."
        yield Chart("precision_recall", "Precision against recall", caption, panels, marks(results.plan, cells))


def costs(results: Results) -> Iterator[Chart]:
    summary, metric = results.summary.set_index("cell"), _metric(results)
    cells = [cell for cell in results.grid_cells if not math.isnan(results.mean(cell, metric))]
    kinds = {
        "training time (s)": summary["seconds"],
        "weights (millions)": summary["parameters"] / 1e6,
        "scoring time (ms per image)": summary["score_seconds"] * 1e3,
    }
    panels = []
    for title, column in kinds.items():
        cost = column[column > 0].to_dict()
        if len(known := {cost[cell.id] for cell in cells if cell.id in cost}) > 1:
            series = [
                Series("points", [cost[c.id] for c in members], [results.mean(c, metric) for c in members], label)
                for label, members in grouped((c for c in cells if c.id in cost), _colouring(results)).items()
            ]
            panels.append(Panel(Axis(title, log=max(known) > 20 * min(known)), Axis(_title(results)), series))
    if panels:
        caption = (
            "A point per cell. Times are as measured, on whatever ran each fit and beside whatever else ran there."
        )
        yield Chart("costs", "Score against cost", caption, panels, marks(results.plan, cells))


def _metric(results: Results) -> str:
    return f"test_{results.plan.spec.select}"


def _title(results: Results) -> str:
    return f"test {metric_title(results.plan.spec.select)}"


def _is_numeric(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _hue(results: Results, but: str | None = None) -> str | None:
    """The axis that colours tell apart: the one that the study compares along, if it can be."""
    axes = [
        name for name in results.varying if name not in (but, "protocol") and len(results.axes[name]) <= MOST_COLOURS
    ]
    return next((name for name in (*results.plan.spec.baseline, *reversed(axes)) if name in axes), None)


def _namer(axis: str | None) -> Callable[[Cell], str]:
    return lambda cell: "" if axis is None else setting_name(axis, cell.axes[axis])


def _colouring(results: Results) -> Callable[[Cell], str]:
    return _namer(_hue(results))


def _family(cell: Cell) -> str:
    return re.split(r"[\d_]", name := str(cell.axes["backbone"]))[0] or name


def _by_protocol(results: Results) -> dict[str, list[Cell]]:
    """By a panel's title. Scores under two protocols are never averaged."""
    titles = {"grouped": "grouped" if len(results.protocols) > 1 else "", "by_image": "by_image (leaky)"}
    return grouped(results.grid_cells, lambda cell: titles[protocol_of(cell)])


def _pooled(results: Results, cells: list[Cell]) -> tuple[float, float, float]:
    """The cells' average score, and its interval."""
    estimate = results.evidence.average(cells, results.plan.spec.select)
    return estimate.mean, *estimate.interval


def _averaged(results: Results, *shown: str | None) -> str:
    hidden = [name for name in results.varying if name not in (*shown, "protocol")]
    return f", averaged over {' and '.join(hidden)}" if hidden else ""
