"""Charts of what a few cells learnt and predicted."""

from collections.abc import Iterator

import numpy as np

from dashboards.content import Axis, Chart, Matrix, Panel, Series
from study.analysis.caveats import marks
from study.analysis.results import Results
from study.analysis.selection import leaders, leading_cells, one_per_fit
from study.analysis.trials import Scored
from study.config.metric_names import by_image
from study.config.params import find_method
from study.plan.plan import Cell
from study.report.charts.grid import MOST_COLOURS, MOST_PANELS
from study.report.tables import metric_title
from trainables.metrics import indicators

_GRID = np.linspace(0, 1, 201)
_MOST_CLASSES, _MOST_POINTS = 12, 200


def featured(results: Results) -> list[Cell]:
    """As many cells as colours can tell apart."""
    return leading_cells(results, MOST_COLOURS)


def _which(results: Results, cells: list[Cell]) -> str:
    if len(cells) == len(results.grid_cells):
        return ""
    return f" The {len(cells)} cells that lead on validation, or are a leader's baseline."


def learning_curves(results: Results, cells: list[Cell]) -> Iterator[Chart]:
    select = by_image(results.plan.spec.select)
    by_name: dict[str, list[Series]] = {f"val_{select}": []}
    for cell in one_per_fit(results, cells):
        curves = [trial.curves for trial in results.finished[cell.id].values()]
        shortest = min(curves, key=lambda found: len(found.get("epoch", ())))
        for name in (name for name in shortest if name != "epoch" and all(name in found for found in curves)):
            rounds = len(shortest[name])
            kept = np.linspace(0, rounds - 1, min(rounds, _MOST_POINTS)).round().astype(int)
            mean = np.mean([found[name][kept] for found in curves], axis=0)
            by_name.setdefault(name, []).append(
                Series("line", shortest["epoch"][kept].tolist(), mean.tolist(), cell.name)
            )
    titles = {f"val_{select}": f"validation {metric_title(select)}"}
    panels = [
        Panel(Axis("epoch"), Axis(titles.get(name, f"{name.removeprefix('loss_')} loss")), series)
        for name, series in by_name.items()
        if series
    ]
    if panels:
        caption = f"Means over repeats, as far as all of them trained.{_which(results, cells)}"
        yield Chart(
            "learning_curves", "Learning curves", caption, panels[: 2 * MOST_PANELS], marks(results.plan, cells)
        )


def ranking_curves(results: Results, cells: list[Cell]) -> Iterator[Chart]:
    data, roc, precision = results.plan.data, [Series("guide", [0, 1], [0, 1])], []
    classes = range(len(data.classes)) if data.positive is None else [data.positive]
    for cell in cells:
        curves = [
            _on_grid(truth[:, k], test.scores[:, k])
            for test in _tests(results, cell)
            for truth in [indicators(test.labels, len(data.classes))]
            for k in classes
            if 0 < truth[:, k].sum() < len(truth)
        ]
        if curves:
            sensitivities, precisions = np.mean(curves, axis=0).tolist()
            roc.append(Series("line", [0, *_GRID.tolist()], [0, *sensitivities], cell.name))
            precision.append(Series("line", _GRID.tolist(), precisions, cell.name))
    if precision:
        unit = (-0.02, 1.02)
        panels = [
            Panel(Axis("1 − specificity", limits=unit), Axis("sensitivity", limits=unit), roc),
            Panel(Axis("recall (sensitivity)", limits=unit), Axis("precision", limits=unit), precision),
        ]
        of = "Each class" if data.positive is None else data.classes[data.positive]
        caption = f"{of} against the rest on the test set, averaged vertically.{_which(results, cells)}"
        yield Chart("roc", "ROC and precision-recall curves", caption, panels, marks(results.plan, cells))


def _on_grid(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sensitivity by false-positive rate, and precision by recall."""
    order = np.argsort(-scores)
    # True and false positives at each distinct score, from the highest down, after a leading 0.
    calls = np.flatnonzero(np.diff(scores[order], prepend=np.inf, append=-np.inf))
    hits = np.append(0, truth[order].cumsum())[calls]
    false = calls - hits
    recall = hits / hits[-1]
    first_to_reach = np.searchsorted(recall, _GRID.clip(1e-9))
    return np.interp(_GRID, false / false[-1], recall), hits[first_to_reach] / (hits + false)[first_to_reach]


def confusion(results: Results) -> Iterator[Chart]:
    data, cells = results.plan.data, leaders(results)
    if data.multilabel or len(data.classes) > _MOST_CLASSES or not cells:
        return
    size, panels = len(data.classes), []
    for cell in cells:
        pairs = np.concatenate([test.labels.astype(int) * size + test.predicted for test in _tests(results, cell)])
        counts = np.bincount(pairs, minlength=size**2).reshape(size, size)
        matrix = Matrix((counts / counts.sum(1, keepdims=True).clip(1)).tolist(), counts.astype(str).tolist(), (0, 1))
        x, y = (Axis(label, list(data.classes)) for label in ("predicted", "true"))
        panels.append(Panel(x, y, matrix=matrix, title=cell.name))
    caption = "The leader on validation and any baseline: test images summed over repeats, shaded by share of the row."
    yield Chart("confusion", "Confusion matrices", caption, panels, marks(results.plan, cells))


def distances(results: Results, cells: list[Cell]) -> Iterator[Chart]:
    """For one-class detectors, whose two scores stand in the ratio of a distance to its threshold."""
    data, plan = results.plan.data, results.plan
    detectors = [cell for cell in results.ranked(cells) if find_method(cell.params["method"]).is_one_class]
    if not detectors or data.positive is None:
        return
    panels = []
    for cell in detectors[:MOST_PANELS]:
        labels, scores = (
            np.concatenate([getattr(t, name) for t in _tests(results, cell)]) for name in ("labels", "scores")
        )
        ratios = (scores[:, 1 - data.positive] / scores[:, data.positive].clip(1e-12)).clip(1e-6, 1e6)
        edges = np.geomspace(min(ratios.min(), 0.5), max(ratios.max(), 2), 41)
        series = [
            Series("steps", edges.tolist(), np.histogram(ratios[labels == k], edges)[0].tolist(), name)
            for k, name in enumerate(data.classes)
        ]
        series.append(Series("guide", [1.0], []))
        panels.append(Panel(Axis("distance / threshold", log=True), Axis("test images"), series, title=cell.name))
    caption = f"Images left of the dashed threshold are called {data.classes[data.positive]}. Repeats are pooled."
    yield Chart("distances", "Distances and the threshold", caption, panels, marks(plan, detectors))
    yield from _densities(results, one_per_fit(results, detectors)[:MOST_PANELS])


def _densities(results: Results, cells: list[Cell]) -> Iterator[Chart]:
    plan, panels = results.plan, []
    for cell in cells:
        trial = next(iter(results.finished[cell.id].values()))
        record = results.folder.output.store.record(trial.trial.fit)
        if record and "grid" in record.notes:
            grid = record.notes["grid"].tolist()
            labels = trial.scored["test"].labels
            series = [
                Series("line", grid, record.outputs["test"][labels == k].mean(0).tolist(), plan.data.classes[k])
                for k in np.unique(labels)
            ]
            series.append(Series("guide", grid, record.notes["density"].tolist()))
            panels.append(Panel(Axis("feature value"), Axis("density"), series, title=cell.name))
    if panels:
        caption = "Each class's mean over the test images of one repeat. Dashed: the target, from training."
        yield Chart("densities", "Feature densities", caption, panels, marks(plan, cells))


def _tests(results: Results, cell: Cell) -> list[Scored]:
    return [trial.scored["test"] for trial in results.finished[cell.id].values()]
