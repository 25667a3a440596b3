"""How well the leading cells' probabilities are calibrated, as trained and after temperature scaling."""

from statistics import geometric_mean

from dashboards.content import Table
from study.analysis.calibration import judged_class
from study.analysis.caveats import caveats
from study.analysis.results import Results
from study.analysis.selection import leading_cells
from study.config.metric_names import CALIBRATION_METRICS, SCALED
from study.data.summary import DataSummary
from study.report.tables import cell_labels, defined_text, label_names

_MOST_CELLS = 10
_TITLES = ["Brier score", "slope", "intercept"]


def calibration_table(results: Results) -> Table | None:
    plan, cells = results.plan, leading_cells(results, _MOST_CELLS)
    found = [own for own in results.calibration if own.scored.cell in cells]
    if not found:
        return None
    first = 0 if plan.cohorts else 1
    rows = [
        [
            own.scored.cohort,
            *cell_labels(results, own.scored.cell),
            *(defined_text(own.scores[metric]) for metric in CALIBRATION_METRICS),
            f"{geometric_mean(own.temperatures.values()):.2f}",
            *(defined_text(own.scores[SCALED + metric]) for metric in CALIBRATION_METRICS),
        ]
        for own in found
    ]
    notes = [
        f"The slope and the intercept are of {judged_event(plan.data)}, and are ideally 1 and 0. A slope below 1 "
        "means overconfidence, and an intercept above 0 means that the probabilities are too low.",
        "Scaled: with each trial's logits divided by a temperature that was fitted on its validation set.",
    ]
    if len(cells) < sum(bool(results.finished[cell.id]) for cell in results.grid_cells):
        notes.append(f"These are the {len(cells)} cells that lead on validation, or are a leader's baseline.")
    header = ["cohort", *label_names(results), *_TITLES, "temperature", *(f"scaled {title}" for title in _TITLES)]
    return Table(
        name="calibration",
        title="Calibration, with 95% intervals",
        header=header[first:],
        rows=[row[first:] for row in rows],
        labels=1 + len(label_names(results)) - first,
        caveats=caveats(plan, cells, plan.cohorts),
        notes=notes,
    )


def judged_event(data: DataSummary) -> str:
    if (judged := judged_class(data)) is not None:
        return f"the probability of {data.classes[judged]}"
    return "all findings' probabilities together" if data.multilabel else "the probability of the likeliest class"
