"""The leader's reliability plot and decision curve, on the test set and on each cohort."""

from collections.abc import Iterator, Mapping

import numpy as np

from dashboards.content import Axis, Chart, Panel, Series
from study.analysis.calibration import Calibration, events, judged_class, net_benefit
from study.analysis.caveats import marks
from study.analysis.results import Results
from study.analysis.scored import Scored
from study.analysis.selection import best_cell
from study.data.summary import DataSummary
from study.report.calibration_table import judged_event

_MOST_COHORTS = 6
_MOST_BINS, _CASES_A_BIN = 10, 20
_THRESHOLDS = np.arange(1, 100) / 100
_UNIT = (-0.02, 1.02)


def calibration(results: Results) -> Iterator[Chart]:
    leader, data = best_cell(results), results.plan.data
    found = [own for own in results.calibration if own.scored.cell is leader][:_MOST_COHORTS]
    if not found or leader is None:
        return
    caveats = marks(results.plan, [leader], [own.scored.cohort for own in found[1:]])
    caption = f"For {leader.name}: {judged_event(data)}, in bins of equal size. Repeats are pooled. Dashed: perfect."
    yield Chart("reliability", "Reliability", caption, list(map(_reliability, found)), caveats)
    if (judged := judged_class(data)) is not None:
        caption = (
            f"For {leader.name}: the net benefit of acting on each image whose probability of {data.classes[judged]} "
            "reaches a threshold, at the prevalence in this data. Repeats are pooled. Dashed: acting on none."
        )
        yield Chart("decision_curve", "Decision curve", caption, list(map(_decision_curve, found)), caveats)


def _reliability(own: Calibration) -> Panel:
    from sklearn.calibration import calibration_curve

    cases, _ = own.scored.bootstrap.sizes(own.scored.trials)
    bins = int(np.clip(cases // _CASES_A_BIN, 2, _MOST_BINS))
    series = [Series("guide", [0, 1], [0, 1])]
    for name, (truth, probabilities) in _pooled(own).items():
        observed, predicted = calibration_curve(truth, probabilities, pos_label=True, n_bins=bins, strategy="quantile")
        series.append(Series("marked_line", predicted.tolist(), observed.tolist(), name))
    x, y = Axis("predicted probability", limits=_UNIT), Axis("observed share", limits=_UNIT)
    return Panel(x, y, series, title=own.scored.cohort)


def _decision_curve(own: Calibration) -> Panel:
    curves = _pooled(own)
    truth, _ = next(iter(curves.values()))
    curves["act on all"] = truth, np.ones(len(truth))
    series = [Series("guide", [0, 1], [0, 0])]
    series += (
        Series("line", _THRESHOLDS.tolist(), net_benefit(*pair, _THRESHOLDS).tolist(), name)
        for name, pair in curves.items()
    )
    highest = max(float(truth.mean()), 0.01)
    x, y = Axis("threshold probability", limits=_UNIT), Axis("net benefit", limits=(-0.15 * highest, 1.05 * highest))
    return Panel(x, y, series, title=own.scored.cohort)


def _pooled(own: Calibration) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    data = own.scored.data
    return {"as trained": _events(own.scored.trials, data), "temperature scaled": _events(own.scaled_trials(), data)}


def _events(trials: Mapping[int, Scored], data: DataSummary) -> tuple[np.ndarray, np.ndarray]:
    truth, probabilities = events(Scored.joined(list(trials.values())), data)
    return truth.ravel(), probabilities.ravel().clip(0, 1)
