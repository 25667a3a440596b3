"""The tables that people read, all text, for the console, Markdown, LaTeX and the report alike."""

import math
from collections.abc import Sequence

from dashboards.content import Table
from study.analysis.caveats import caveats, is_leaky
from study.analysis.evidence import Score
from study.analysis.majority import MAJORITY
from study.analysis.paper import Beside, differences, figures_beside, judge_claims
from study.analysis.results import Results
from study.analysis.selection import best_cell
from study.analysis.statistics import ALPHA, POWER
from study.config.metric_names import THRESHOLD_METRICS, clinical_names
from study.config.sections import CANDIDATE, Selector, choices
from study.config.value_text import setting_name, value_text
from study.data.summary import Finding
from study.plan.plan import Cell
from study.report.answer import baseline_name

UNDEFINED = "undefined"

_MOST_COLUMNS = 12
_TITLES = {"average_precision": "AP", "auc": "AUC", "f1": "F1", "mcc": "MCC", "balanced_accuracy": "balanced accuracy"}
POOLING = {
    "mean": "their scores are averaged, and they vote on the prediction",
    "max": "the highest score stands, and one positive call is enough",
}


def all_tables(results: Results) -> list[Table]:
    """The summary and the comparisons, and those others that the study has rows for."""
    optional = [pivot_table(results), external_table(results), clinical_table(results), *paper_tables(results)]
    return [comparisons_table(results), summary_table(results), *(table for table in optional if table and table.rows)]


def headline_metrics(results: Results) -> list[str]:
    """Macro averages are followed by the class that matters."""
    spec, data = results.plan.spec, results.plan.data
    metrics = [spec.select, *spec.analysis.metrics]
    if data.positive is not None and len(data.classes) > 2:
        metrics += [f"{name}_{data.classes[data.positive]}" for name in ("precision", "sensitivity")]
    return list(dict.fromkeys(metrics))


def summary_table(results: Results, metrics: Sequence[str] | None = None) -> Table:
    metrics, cells = metrics or headline_metrics(results), list(results.plan.cells.values())
    search = results.plan.spec.search
    searched = [name for name in search.space if name not in results.axes] if search else []
    rows = [
        [
            *cell_labels(results, cell),
            *(_setting(cell.params[name]) if name in cell.params else "" for name in searched),
            _count(results, cell, failed),
            _weights(weights),
            *(_score(results, cell, metric) for metric in metrics),
        ]
        for cell, failed, weights in zip(cells, results.summary["failed"], results.summary["parameters"], strict=True)
    ]
    for protocol in results.protocols:
        if scores := results.evidence.majority_scores(protocol):
            name = MAJORITY + (" (by_image)" if protocol == "by_image" and len(results.protocols) > 1 else "")
            blanks = [""] * (len(rows[0]) - len(metrics) - 1)
            rows.append([name, *blanks, *(score_text(scores.get(metric, Score())) for metric in metrics)])
    leaders = {best.id for protocol in results.protocols if (best := best_cell(results, protocol))}
    marked = [row for row, cell in enumerate(cells) if cell.id in leaders] if len(cells) > 1 else []
    return Table(
        name="summary",
        title="Test scores, with 95% intervals",
        header=[*label_names(results), *searched, "n", "model size", *map(metric_title, metrics)],
        rows=rows,
        labels=len(label_names(results)),
        marked=marked,
        caveats=caveats(results.plan, cells),
        notes=[
            interval_note(results),
            averaging_note(results),
            *(["Bold: the leader on validation."] if marked else []),
        ],
    )


def comparisons_table(results: Results, brief: bool = False) -> Table:
    compared, spec = results.compared, results.plan.spec
    columns = {
        "n": lambda row: str(row.n),
        "difference": lambda row: _number(row.difference, "+.3f"),
        "95% interval": lambda row: _span(row.low, row.high),
        "p": lambda row: _p(row.p),
        "p (Holm)": lambda row: _p(row.p_adjusted),
        "verdict": lambda row: row.verdict,
        "by patients": lambda row: _span(row.bootstrap_low, row.bootstrap_high),
        "unpaired p": lambda row: _p(row.p_unpaired),
        "detectable": lambda row: _number(row.detectable) if not row.detectable >= 1 else "none",
    }
    if brief:
        columns = {name: columns[name] for name in ("difference", "95% interval", "p (Holm)")}
        columns["verdict"] = lambda row: row.verdict.partition(":")[0]
    notes = [
        "Interval and p: a paired test that covers the sampling of patients and of training. The verdict is that of "
        f"Holm's p at {ALPHA:g}; the interval is not adjusted.",
        "By patients: the 95% interval from resampling patients, with the trained models held fixed.",
        "Unpaired p: the t-test that papers use; it ignores shared data, is not adjusted, and decides nothing.",
        f"Detectable: the smallest difference found with {POWER:.0%} power.",
    ]
    baselines = {baseline_name(row) for row in compared}
    if len(baselines) > 1:
        columns = {"against": baseline_name, **columns}
    against = min(baselines) if len(baselines) == 1 else "the baseline"
    return Table(
        name="comparisons",
        title=f"Difference from {against} in test {metric_title(spec.select)}",
        header=[*label_names(results), *columns],
        rows=[[*cell_labels(results, row.cell), *(text(row) for text in columns.values())] for row in compared],
        labels=len(label_names(results)) + (len(baselines) > 1),
        marked=[index for index, row in enumerate(compared) if row.decided],
        caveats=caveats(results.plan, (cell for row in compared for cell in (row.cell, row.baseline))),
        notes=notes if compared else ["No cell of this run has a baseline to be compared with."],
    )


def design(results: Results) -> str:
    """Such as `5 folds`, or `3 repeats with one test set`."""
    folds = results.plan.spec.split.folds
    if results.plan.spec.split.leave_one_site_out and folds:
        return f"{folds} sites, each left out " + (
            f"{results.repeats // folds} times" if results.repeats > folds else "once"
        )
    if folds:
        return f"{folds} folds" + (f", drawn {results.repeats // folds} times" if results.repeats > folds else "")
    if results.repeats == 1:
        return "one repeat"
    return f"{results.repeats} repeats with {'one test set' if results.has_one_test_set else 'a new test set each'}"


def interval_note(results: Results) -> str:
    if results.repeats == 1:
        return "One repeat: the intervals cover the sampling of patients, and not that of training."
    pooled = "Out-of-fold predictions, pooled over" if results.plan.spec.split.folds else "Means of"
    return f"{pooled} {design(results)}. The intervals cover the sampling of patients and of training."


def pivot_table(results: Results) -> Table | None:
    """One axis across and the others down, as papers print a grid."""
    spec, axes = results.plan.spec, results.varying
    narrow = [name for name in axes if len(results.axes[name]) <= _MOST_COLUMNS]
    if len(axes) < 2 or not narrow:
        return None
    across = next(name for name in (spec.analysis.columns, *spec.baseline, narrow[-1]) if name in narrow)
    down = [name for name in axes if name != across]
    decided = {row.cell.id for row in results.compared if row.decided}
    rows: dict[tuple, dict[object, str]] = {}
    for cell in results.grid_cells:
        n = len(results.finished[cell.id])
        text = _score(results, cell, spec.select) + "*" * (cell.id in decided)
        text += f" (n={n})" if n < results.repeats else ""
        rows.setdefault(tuple(cell.axes[name] for name in down), {})[cell.axes[across]] = text.strip()
    values = results.axes[across]
    return Table(
        name="pivot",
        title=f"Test {spec.select} by {' and '.join(axes)}, with 95% intervals",
        header=[*down, *(_leaky(across, value, setting_name(across, value)) for value in values)],
        rows=[
            [*(_leaky(n, v, value_text(v)) for n, v in zip(down, key, strict=True)), *(row.get(v, "") for v in values)]
            for key, row in rows.items()
        ],
        labels=len(down),
        caveats=caveats(results.plan, results.grid_cells),
        notes=[interval_note(results), *[f"* Differs from its baseline (Holm's p below {ALPHA:g})."] * bool(decided)],
    )


def external_table(results: Results, metrics: Sequence[str] | None = None) -> Table | None:
    """A block of rows for each cohort, which ends with the majority class."""
    plan, cells = results.plan, results.grid_cells
    if not plan.cohorts:
        return None
    at_threshold = list(THRESHOLD_METRICS) if plan.data.positive is not None else []
    metrics = metrics or [*headline_metrics(results), *at_threshold]
    leaders = {best.id for protocol in results.protocols if (best := best_cell(results, protocol))}
    blanks = [""] * (len(label_names(results)) - 1)
    rows: list[list[str]] = []
    marked, notes = [], []
    for name, cohort in results.cohorts.items():
        marked += [len(rows) + row for row, cell in enumerate(cells) if cell.id in leaders and len(cells) > 1]
        scored = [(cell_labels(results, cell), cohort.scores(cell)) for cell in cells]
        for labels, scores in [*scored, ([MAJORITY, *blanks], cohort.majority_scores())]:
            rows.append([name, *labels, *(score_text(scores.get(metric, Score())) for metric in metrics)])
        data = cohort.data
        classes = ", ".join(f"{label} {count:,}" for label, count in data.counts.items())
        said = [f.message for f in data.findings if f.kind == "cohort_overlap" or _is_other_warning(f)]
        notes.append(" ".join([f"{name}: {data.images:,} images in {data.groups:,} groups ({classes}).", *said]))
    notes.append("Means over the trials. Epochs, thresholds and the leader (bold) were chosen on the study's own data.")
    return Table(
        name="external",
        title="Scores on external cohorts, with 95% intervals",
        header=["cohort", *label_names(results), *map(metric_title, metrics)],
        rows=rows,
        labels=1 + len(label_names(results)),
        marked=marked,
        caveats=caveats(plan, cells, plan.cohorts),
        notes=notes,
    )


def _is_other_warning(finding: Finding) -> bool:
    """Shortcuts and missing ids are caveats."""
    return finding.severity == "warning" and not finding.kind.startswith(("shortcut_", "no_patient"))


def clinical_table(results: Results) -> Table | None:
    plan = results.plan
    measured = {name for trials in results.finished.values() for trial in trials.values() for name in trial.metrics}
    skipped = [f"patient_{name}" for name in ("precision", "f1", "average_precision", "balanced_accuracy", "mcc")]
    metrics = [name for name in clinical_names() if f"test_{name}" in measured and name not in skipped]
    if not metrics:
        return None
    notes = [interval_note(results)]
    if plan.data.positive is not None:
        notes.append(
            f"At threshold: {plan.data.classes[plan.data.positive]} against the rest, where each trial's threshold "
            f"reaches {plan.spec.analysis.target_text} on validation."
        )
    if "patient_accuracy" in metrics:
        pooling = POOLING[plan.spec.analysis.patient_pooling]
        notes.append(f"By patient: each patient's test images count as one case; {pooling}.")
    return Table(
        name="clinical",
        title="Clinical test scores, with 95% intervals",
        header=[*label_names(results), "n", *map(metric_title, metrics)],
        rows=[
            [*cell_labels(results, cell), _count(results, cell), *(_score(results, cell, name) for name in metrics)]
            for cell in results.grid_cells
        ],
        labels=len(label_names(results)),
        caveats=caveats(plan, results.grid_cells),
        notes=notes,
    )


def paper_tables(results: Results) -> list[Table]:
    if (paper := results.plan.spec.paper) is None:
        return []
    warnings = [*caveats(results.plan, results.grid_cells), *differences(results, paper)]
    claims = [
        [row.claim.text + (" (by_image, leaky)" if row.protocol == "by_image" else ""), row.verdict, row.reason]
        for row in judge_claims(results, paper)
    ]
    figures = []
    for row in figures_beside(results, paper):
        figure = row.figure
        name = figure.system or (row.cell.name if row.cell else _selector_name(figure.cell))
        name += f" over {_selector_name(figure.over)}" if figure.over else ""
        name += " (leaky)" if row.cell and is_leaky(results.plan, row.cell) else ""
        form = "+.3f" if figure.over else ".3f"
        ours = _ours(row)
        figures.append([name, metric_title(row.metric), figure.source, format(figure.scores[row.metric], form), ours])
    return [
        Table("claims", f"Claims of “{paper.title}”", ["claim", "verdict", "evidence"], claims, 3, caveats=warnings),
        Table(
            "paper",
            f"Figures of “{paper.title}”, beside ours",
            ["cell", "metric", "source", "paper", "ours"],
            figures,
            labels=3,
            caveats=warnings,
        ),
    ]


def _ours(row: Beside) -> str:
    if (found := row.ours) is None:
        return "not run"
    if row.figure.over is None:
        return score_text(Score(found.mean, *map(float, found.interval)))
    return _number(found.mean, "+.3f") + ("" if found.obstacle else f" ({_span(*found.interval)})")


def failures_table(results: Results) -> Table | None:
    failed = [result for result in results.by_trial.values() if result.status == "failed"]
    rows = [[results.plan.trial_name(result.trial), str(result.error)] for result in failed]
    for result in results.by_trial.values():
        rows += (
            [f"{results.plan.trial_name(result.trial)}, on {name}", cause]
            for name, cause in result.external_errors.items()
        )
    note = "Means and comparisons leave these out, which favours a cell that fails on the harder splits."
    return Table("failures", "Failed trials", ["trial", "cause"], rows, labels=2, notes=[note]) if rows else None


def metric_title(metric: str) -> str:
    for prefix, ending in (("threshold_", "at threshold"), ("patient_", "by patient")):
        if metric.startswith(prefix):
            return f"{metric_title(metric.removeprefix(prefix))} {ending}"
    for name, title in _TITLES.items():
        if metric.startswith(name):
            metric = title + metric.removeprefix(name)
    return metric.replace("_", " of ", 1)


def averaging_note(results: Results) -> str:
    data = results.plan.data
    if data.multilabel:
        return "Accuracy counts the images whose every label is right; the other metrics are macro averages."
    if data.positive is not None and len(data.classes) == 2:
        return f"The positive class is {data.classes[data.positive]}."
    return "Metrics that name no class are macro averages."


def label_names(results: Results) -> list[str]:
    return list(results.axes) or ["method"]


def cell_labels(results: Results, cell: Cell) -> list[str]:
    settings = cell.params | {CANDIDATE: ""} | cell.axes
    return [_leaky(name, settings[name], value_text(settings[name])) for name in label_names(results)]


def _leaky(axis: str, value: object, text: str) -> str:
    return f"{text} (leaky)" if (axis, value) == ("protocol", "by_image") else text


def _selector_name(selector: Selector) -> str:
    return " · ".join("/".join(setting_name(name, v) for v in choices(values)) for name, values in selector.items())


def _count(results: Results, cell: Cell, failed: int = 0) -> str:
    n = len(results.finished[cell.id])
    return str(n) if n == results.repeats else f"{n} of {results.repeats}" + (f", {failed} failed" if failed else "")


def _score(results: Results, cell: Cell, metric: str) -> str:
    score = results.evidence.score(cell, metric)
    if math.isnan(score.value) and (values := results.scores(cell, f"test_{metric}").values()):
        return f"undefined in {sum(map(math.isnan, values))}"
    return score_text(score)


def score_text(score: Score) -> str:
    """Such as `0.912 (0.884–0.935)`. An exact score has no interval."""
    if not score.low < score.high:
        return _number(score.value)
    return f"{score.value:.3f} ({score.low:.3f}{' to ' if score.low < 0 else '–'}{score.high:.3f})"


def defined_text(score: Score) -> str:
    return score_text(score) or UNDEFINED


def _setting(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else value_text(value)


def _weights(count: float) -> str:
    return f"{count / 1e6:.{1 if count >= 1e6 else 3}f} M" if count > 0 else ""


def _number(value: float, form: str = ".3f") -> str:
    return "" if math.isnan(value) else format(value, form)


def _span(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"{low:+.3f} to {high:+.3f}"


def _p(value: float) -> str:
    return "<0.001" if value < 0.001 else _number(value)
