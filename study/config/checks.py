"""Checks the names in a study's `analysis` and `paper` sections, before anything trains."""

from collections.abc import Iterable, Iterator, Sequence

from study.config.metric_names import PATIENT_METRICS, clinical_names
from study.config.sections import PaperSpec, Selector, StudySpec, choices
from study.errors import require_known
from trainables.metrics import CLASS_METRICS, metric_names


def check_sections(written: StudySpec, parameters: Iterable[str]) -> None:
    """For the study as its file has it, since `--set` may remove cells that the paper speaks of."""
    if written.analysis.columns is not None:
        require_known(written.analysis.columns, written.grid, "analysis.columns must be an axis of the grid")
    if written.paper is None:
        return
    names = {*parameters, *written.grid}
    for name in written.paper.budget:
        require_known(name, names, "paper.budget must name parameters")
    for selector in _selectors(written.paper):
        for name, values in selector.items():
            require_known(name, names, "A cell in paper must be given by axes or parameters")
            if (axis := written.grid.get(name)) is not None:
                for value in choices(values):
                    value = str(value) if isinstance(axis, dict) else value
                    require_known(value, axis, f"In paper, {name} must be on its axis")
    for metric in (name for figure in written.paper.figures for name in figure.scores):
        _check_form(metric, [*metric_names(()), *clinical_names()], "A figure's score must be a metric")
    for claim in written.paper.claims:
        _check_form(
            claim.metric or "accuracy",
            [*metric_names(()), *PATIENT_METRICS],
            "A claim's metric must be one that select takes",
        )


def _check_form(metric: str, known: list[str], rule: str) -> None:
    """A class of the paper's data need not be in ours, so a class's own metric passes by its form."""
    if not metric.startswith(tuple(f"{name}_" for name in CLASS_METRICS)):
        require_known(metric, known, rule)


def with_whole_claims(written: StudySpec) -> StudySpec:
    """Each claim names every cell that it speaks of, so that a run which `--set` has narrowed cannot support it."""
    if (paper := written.paper) is None:
        return written
    grid = {name: list(axis) for name, axis in written.grid.items() if name != "protocol"}
    claims = [claim.model_copy(update={"cell": grid | claim.cell}) for claim in paper.claims]
    return written.model_copy(update={"paper": paper.model_copy(update={"claims": claims})})


def check_metrics(spec: StudySpec, classes: Sequence[str]) -> None:
    for metric in spec.analysis.metrics:
        require_known(metric, [*metric_names(classes), *clinical_names()], "analysis.metrics must name metrics")


def _selectors(paper: PaperSpec) -> Iterator[Selector]:
    for figure in paper.figures:
        yield from (figure.cell, figure.over or {})
    for claim in paper.claims:
        yield from (claim.cell, claim.beats or claim.no_better_than or {})
