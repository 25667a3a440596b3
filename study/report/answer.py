"""A study's answer in words: one sentence, and the few that qualify it."""

import math
from collections import Counter

from study.analysis.comparisons import Comparison
from study.analysis.evidence import Score, with_intervals
from study.analysis.matching import protocol_of
from study.analysis.results import Results
from study.analysis.selection import Choice, choose
from study.analysis.statistics import FEWEST_REPEATS, POWER
from study.config.metric_names import by_image
from study.config.sections import CANDIDATE
from study.config.value_text import setting_name
from study.plan.plan import Cell

_VERBS = {"better": "beats", "worse": "is worse than"}


def answer(results: Results) -> list[str]:
    """The first sentence stands alone. A leaky protocol leads only if the study has no other."""
    sentences: list[str] = []
    for protocol in results.protocols:
        compared = [row for row in results.compared if protocol_of(row.cell) == protocol and row.n]
        found = _findings(results, compared)
        if choice := choose(results, protocol):
            found = [*_no_better_than_majority(results, choice), *found, _best(results, choice)]
            found += _on_cohorts(results, choice)
        if protocol == "by_image":
            most = 2 if sentences else 3
            found = [f"Under the leaky by_image protocol: {sentence}" for sentence in found[:most]]
        sentences += found
    statuses = Counter(result.status for result in results.by_trial.values())
    if not statuses["finished"]:
        sentences.append("No trial has finished.")
    elif not sentences:
        sentences.append(f"Validation {results.plan.spec.select} is undefined in every trial, so no cell is chosen.")
    if statuses["finished"] < statuses.total():
        missing = " and ".join(f"{statuses[s]:,} {s}" for s in ("failed", "pending") if statuses[s])
        sentences.append(f"The study is incomplete: of {statuses.total():,} trials, {missing}.")
    for name in results.cohorts:
        if lacking := statuses["finished"] - sum(name in result.external for result in results.by_trial.values()):
            sentences.append(f"The cohort {name} is not scored by {lacking:,} of the finished trials.")
    return sentences


def baseline_name(row: Comparison) -> str:
    """What sets the baseline apart from the cell."""
    return _apart(row.baseline, row.cell)


def _apart(cell: Cell, other: Cell) -> str:
    own = {name: value for name, value in cell.axes.items() if name != CANDIDATE}
    return " · ".join(setting_name(name, value) for name, value in own.items() if value != other.axes[name])


def _findings(results: Results, compared: list[Comparison]) -> list[str]:
    if not compared:
        return []
    metric = f"test {results.plan.spec.select}"
    tested = [row for row in compared if row.tested]
    if not tested:
        reasons = " or ".join(dict.fromkeys(row.verdict.removeprefix("no test: ") for row in compared))
        defined = [row for row in compared if not math.isnan(row.difference)]
        largest = [f"The largest difference in {metric} is {_gap(_largest(defined))}."] if defined else []
        remedy = f" A verdict takes {FEWEST_REPEATS} repeats." if "one repeat" in reasons or "two" in reasons else ""
        return [f"There is no test ({reasons}), so nothing is claimed against the baseline.{remedy}", *largest]

    decided = [row for row in tested if row.decided]
    # One change, such as a method, tried in several settings has a name; different changes have none.
    changes = {(_apart(row.cell, row.baseline), baseline_name(row)) for row in compared}
    subject, baseline = min(changes) if len(changes) == 1 else ("A cell", "its baseline")
    total = f"{len(compared):,} comparisons"
    if len(compared) == 1:
        verb = _VERBS.get(compared[0].verdict, "cannot be told apart from")
        first = f"{subject} {verb} {baseline} on {metric}: {_interval(compared[0])}."
    elif decided:
        counts = Counter(row.verdict for row in decided)
        lead = max(decided, key=lambda row: (row.difference > 0, abs(row.difference)))
        first = f"{subject} {_VERBS[lead.verdict]} {baseline} on {metric} in {counts[lead.verdict]:,} of {total}"
        first += f", and is worse in {counts['worse']:,}" if len(counts) > 1 else ""
        first += f"; the largest {'gain' if lead.difference > 0 else 'loss'} is {_gap(lead)}."
    else:
        lead = _largest(tested)
        none = f"{subject} cannot be" if len(changes) == 1 else "No cell can be"
        first = f"{none} told apart from {baseline} on {metric} in {total}; the largest difference is {_gap(lead)}."
    still_open = [row for row in tested if not row.decided]
    return [first, *([_power(_largest(still_open))] if still_open else [])]


def _largest(rows: list[Comparison]) -> Comparison:
    return max(rows, key=lambda row: abs(row.difference))


def _interval(row: Comparison) -> str:
    if not row.tested:
        return f"{row.difference:+.3f}"
    return f"{row.difference:+.3f} (95% interval {row.low:+.3f} to {row.high:+.3f})"


def _gap(row: Comparison) -> str:
    return f"{_interval(row)}, for {row.cell.name}"


def _power(row: Comparison) -> str:
    """It never advises more repeats: adding them until a verdict appears would make false ones likelier."""
    if row.detectable >= 1:
        return f"For {row.cell.name}, this study is too small to detect any difference."
    return f"For {row.cell.name}, a true difference below {row.detectable:.3f} could be missed ({POWER:.0%} power)."


def _no_better_than_majority(results: Results, choice: Choice) -> list[str]:
    """With too few repeats for a verdict, the trained models are judged as they are."""
    evidence, protocol, metric = results.evidence, protocol_of(choice.cell), results.plan.spec.select
    trials, reference = results.finished[choice.cell.id], evidence.majority_scores(protocol)
    # Always naming one class can be perfect, or undefined, on a metric that looks at one kind of error.
    if by_image(metric).startswith(("precision", "sensitivity", "specificity")):
        metric = "balanced_accuracy"
    gain = evidence.over_majority(trials, protocol, metric)
    if math.isnan(gain.mean) or (gain.bootstrap_interval if gain.obstacle else gain.interval)[0] > 0:
        return []
    verb = "does not beat" if gain.mean <= 0 else "is not shown to beat"
    return [
        f"{choice.cell.name} {verb} the majority class: its test {metric} is "
        f"{_in_words(evidence.score(choice.cell, metric))}, and always predicting "
        f"{evidence.majority(protocol).label} gives {reference[metric].value:.3f}."
    ]


def _best(results: Results, choice: Choice) -> str:
    select, name = results.plan.spec.select, choice.cell.name
    found = with_intervals(results.evidence.of_trials(choice.trials))[select]
    score = f"an undefined test {select}" if math.isnan(found.value) else f"test {select} {_in_words(found)}"
    if choice.within_repeats:
        unit = "fold" if results.plan.spec.split.folds else "repeat"
        return f"{name} leads on validation; choosing a cell within each {unit} gives {score}."
    if sum(protocol_of(cell) == protocol_of(choice.cell) for cell in results.plan.cells.values()) == 1:
        return f"{name} reaches {score}."
    return f"{name} leads on validation, and reaches {score}."


def _on_cohorts(results: Results, choice: Choice) -> list[str]:
    select = results.plan.spec.select
    scores = {name: cohort.scores(choice.cell).get(select, Score()) for name, cohort in results.cohorts.items()}
    return [
        f"On the external cohort {name}, {choice.cell.name} reaches {select} {_in_words(score)}."
        for name, score in scores.items()
        if not math.isnan(score.value)
    ]


def _in_words(score: Score) -> str:
    return f"{score.value:.3f} (95% interval {score.low:.3f} to {score.high:.3f})"
