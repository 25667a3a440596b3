"""A study's answer in words: one sentence, and the few that qualify it."""

import math
from collections import Counter

from study.analysis.comparisons import Comparison
from study.analysis.matching import protocol_of
from study.analysis.results import Results
from study.analysis.selection import choose
from study.analysis.statistics import MOST_REPEATS, POWER
from study.config.sections import CANDIDATE
from study.config.value_text import setting_name
from study.plan.plan import Cell

_VERBS = {"better": "beats", "worse": "is worse than"}


def answer(results: Results) -> list[str]:
    """The first sentence stands alone. A leaky protocol leads only if the study has no other."""
    sentences: list[str] = []
    for protocol in results.protocols:
        compared = [row for row in results.compared if protocol_of(row.cell) == protocol and row.n]
        found = [*_findings(results, compared), *_best(results, protocol)]
        if protocol == "by_image":
            most = 2 if sentences else 3
            found = [f"Under the leaky by_image protocol: {sentence}" for sentence in found[:most]]
        sentences += found
    statuses = Counter(result.status for result in results.by_trial.values())
    if not statuses["finished"]:
        sentences.append("No trial has finished.")
    elif not sentences:
        sentences.append(f"Validation {results.plan.spec.select} is undefined in every trial, so no cell is chosen.")
    if not results.complete:
        missing = " and ".join(f"{statuses[s]:,} {s}" for s in ("failed", "pending") if statuses[s])
        sentences.append(f"The study is incomplete: of {statuses.total():,} trials, {missing}.")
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
        return [f"There is no test ({reasons}), so nothing is claimed against the baseline.", *largest]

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
    power = [_power(_largest(still_open), results.plan.spec.analysis.margin)] if still_open else []
    return [first, *_doubt(decided), *power]


def _doubt(decided: list[Comparison]) -> list[str]:
    """A few repeats can agree by luck, which makes their interval narrower than the test sets allow."""
    if not (fragile := [row for row in decided if row.bootstrap_low <= 0 <= row.bootstrap_high]):
        return []
    row = _largest(fragile)
    return [
        f"For {row.cell.name}, resampling the test patients gives {row.bootstrap_low:+.3f} to "
        f"{row.bootstrap_high:+.3f}, which includes 0: its {row.n} repeats may agree by luck, so add more."
    ]


def _largest(rows: list[Comparison]) -> Comparison:
    return max(rows, key=lambda row: abs(row.difference))


def _interval(row: Comparison) -> str:
    if not row.tested:
        return f"{row.difference:+.3f}"
    return f"{row.difference:+.3f} (95% interval {row.low:+.3f} to {row.high:+.3f})"


def _gap(row: Comparison) -> str:
    return f"{_interval(row)}, for {row.cell.name}"


def _power(row: Comparison, margin: float) -> str:
    size = max(abs(row.difference), margin)
    if math.isinf(row.repeats_needed):
        remedy = f"not even {MOST_REPEATS} repeats would settle one of {size:.3f}, which takes more patients"
    else:
        remedy = f"about {row.repeats_needed:.0f} repeats would settle one of {size:.3f}"
    if row.detectable >= 1:
        return f"For {row.cell.name}, {row.n} repeats are too few to detect any difference. At this spread, {remedy}."
    reach = f"only a difference of {row.detectable:.3f} or more ({POWER:.0%} power)"
    return f"For {row.cell.name}, {row.n} repeats can detect {reach}. At this spread, {remedy}."


def _best(results: Results, protocol: str) -> list[str]:
    if (choice := choose(results, protocol)) is None:
        return []
    metric, scores = f"test {results.plan.spec.select}", choice.scores
    if math.isnan(scores.mean()):
        score = f"an undefined {metric}"
    elif len(scores) == 1:
        score = f"{metric} {scores[0]:.3f} (one repeat, so no test or interval)"
    else:
        score = f"{metric} {scores.mean():.3f} ± {scores.std(ddof=1):.3f} (mean ± s.d. of {len(scores)})"
    if choice.within_repeats:
        return [f"{choice.cell.name} leads on validation; choosing a cell within each repeat gives {score}."]
    if sum(protocol_of(cell) == protocol for cell in results.plan.cells.values()) == 1:
        return [f"{choice.cell.name} reaches {score}."]
    return [f"{choice.cell.name} leads on validation, and reaches {score}."]
