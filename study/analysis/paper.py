"""Sets a study's results beside its paper's figures and claims."""

from dataclasses import dataclass

import numpy as np

from study.analysis.matching import Counterparts, matches, protocol_of
from study.analysis.results import Results
from study.analysis.statistics import ALPHA, Estimate, holm
from study.config.sections import BUDGET, Claim, Figure, PaperSpec, Selector, choices
from study.config.value_text import value_text
from study.plan.plan import Cell


@dataclass(frozen=True)
class Beside:
    """One of the paper's numbers, and ours if this run has its cell."""

    figure: Figure
    metric: str
    cell: Cell | None
    ours: Estimate | None = None


@dataclass(frozen=True)
class Judged:
    claim: Claim
    protocol: str
    verdict: str
    reason: str


def figures_beside(results: Results, paper: PaperSpec) -> list[Beside]:
    counterparts, found = Counterparts(results.grid_cells), []
    for figure in paper.figures:
        cells = [] if figure.system else [cell for cell in results.grid_cells if matches(cell, figure.cell)]
        for metric in figure.scores:
            rows: list[Beside] = []
            for cell in cells:
                others = counterparts.of(cell, figure.over) if figure.over is not None else [None]
                rows += [Beside(figure, metric, cell, results.evidence.measure(cell, metric, to)) for to in others]
            found += rows or [Beside(figure, metric, None)]
    return found


def judge_claims(results: Results, paper: PaperSpec) -> list[Judged]:
    """Each claim under each protocol that it speaks of."""
    judged = []
    for claim in paper.claims:
        cells = [cell for cell in results.grid_cells if matches(cell, claim.cell)]
        for protocol in [p for p in results.protocols if p in map(protocol_of, cells)] or results.protocols[:1]:
            verdict = _judge(results, claim, [cell for cell in cells if protocol_of(cell) == protocol])
            judged.append(Judged(claim, protocol, *verdict))
    return judged


def _judge(results: Results, claim: Claim, cells: list[Cell]) -> tuple[str, str]:
    """Supported when every case is established, and contradicted when the opposite of any one is."""
    if results.plan.synthetic:
        return "no verdict", "a demo says nothing about the paper"
    spec, relation = results.plan.spec, claim.beats or claim.no_better_than
    metric, counterparts = claim.metric or spec.select, Counterparts(results.grid_cells)
    cases = [(cell, other) for cell in cells for other in (counterparts.of(cell, relation) if relation else [None])]
    if not cases:
        return "no verdict", "this run lacks the cells"
    if f"test_{metric}" not in results.metric_columns:
        return "no verdict", f"this data has no {metric}"

    estimates = [results.evidence.measure(cell, metric, other) for cell, other in cases]
    if all(estimate.obstacle for estimate in estimates):
        return "inconclusive", f"no test: {estimates[0].obstacle}"
    bound = spec.analysis.margin if claim.no_better_than else claim.above or claim.below or 0.0
    p = holm(np.array([estimate.p(bound) for estimate in estimates]))
    if claim.beats and metric == spec.select:
        # A claim must not be surer than the table of comparisons, whose family of tests may be larger.
        table = {frozenset((row.cell.id, row.baseline.id)): row.p_adjusted for row in results.compared}
        p = np.maximum(p, [table.get(frozenset(cell.id for cell in case if cell), 0) for case in cases])
    means = np.array([estimate.mean for estimate in estimates])
    agrees = means > bound if claim.beats or claim.above is not None else means < bound
    held, broken = int((agrees & (p < ALPHA)).sum()), int((~agrees & (p < ALPHA)).sum())

    form = "+.3f" if relation else ".3f"
    span = " to ".join(dict.fromkeys(format(end, form) for end in (np.nanmin(means), np.nanmax(means))))
    reason = f"{metric} {span}; established in {held} of this run's {len(cases)}"
    reason += f", the opposite in {broken}" if broken else ""
    if broken:
        return "contradicted", reason
    if lacking := _lacking(results, claim):
        return "inconclusive", f"{reason}; not run: {lacking}"
    return "supported" if held == len(cases) else "inconclusive", reason


def _lacking(results: Results, claim: Claim) -> str:
    """The settings that a claim speaks of and this run left out."""
    named = [*claim.cell.items(), *(claim.beats or claim.no_better_than or {}).items()]
    settings = ((name, value) for name, values in named for value in choices(values))
    absent = (pair for pair in settings if not any(matches(cell, dict([pair])) for cell in results.grid_cells))
    return ", ".join(dict.fromkeys(f"{name}={value_text(value)}" for name, value in absent))


def differences(results: Results, paper: PaperSpec) -> list[str]:
    """Where this run's data, split or budget is not the paper's."""
    data, found = results.plan.data, []
    if paper.data and not results.plan.synthetic:
        sizes = {"images": (paper.data.images, data.images), "classes": (paper.data.classes, len(data.classes))}
        known = {name: pair for name, pair in sizes.items() if pair[0] is not None}
        if unlike := [
            f"{ours:,} {name} against {theirs:,}" for name, (theirs, ours) in known.items() if theirs != ours
        ]:
            found.append(f"The data differs from the paper's {paper.data.name}: {', '.join(unlike)}.")
        elif "images" not in known:
            found.append(f"The data may differ: the paper used {paper.data.name}, and this run {data.name}.")
    if paper.protocol and paper.protocol not in results.protocols:
        found.append(f"The split differs: the paper's protocol is {paper.protocol}, and ours {results.protocols[0]}.")
    # Either of the two can end a fit, so the one that the paper does not give must be unset.
    unset: Selector = dict.fromkeys(BUDGET) if set(BUDGET) & set(paper.budget) else {}
    for name, theirs in (unset | paper.budget).items():
        others = (cell for cell in results.grid_cells if name in cell.params and not matches(cell, {name: theirs}))
        if ours := dict.fromkeys(value_text(cell.params[name]) for cell in others):
            printed = "not set" if theirs is None else " or ".join(map(value_text, choices(theirs)))
            found.append(f"The budget differs: {name} is {' or '.join(ours)} here, and {printed} in the paper.")
    return found
