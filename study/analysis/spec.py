"""The `analysis` and `paper` sections of a study file."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from study.validation import Section

Selector = dict[str, Any]
"""Axes or parameters, each with a value or a list of values. It matches the cells that have one value of each."""


class AnalysisSpec(Section):
    """`metrics` are the columns of the tables that people read; the Parquet and CSV files have them all.

    `specificity` is what the clinical threshold must reach on validation. `margin` is the smallest difference
    that matters. `columns` is the axis that runs across the pivoted table.
    """

    metrics: list[str] = ["accuracy", "precision", "sensitivity", "specificity", "f1", "auc"]
    specificity: float = Field(0.9, gt=0, le=1)
    margin: float = Field(0.01, gt=0, lt=1)
    columns: str | None = None


class Figure(Section):
    """Scores that the paper prints, as shares of 1: those of a `cell`, or of a `system` that we do not run.

    With `over`, they are the cell's gain over its counterpart there.
    """

    scores: dict[str, Annotated[float, Field(ge=-1, le=1)]] = Field(min_length=1)
    cell: Selector = {}
    over: Selector | None = None
    system: str | None = None
    source: str = ""

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if self.system is not None and (self.cell or self.over):
            raise ValueError("a figure is of a cell or of a cited system, not both")
        return self


class Claim(Section):
    """What the paper says of every cell that `cell` matches. `metric` is the study's `select` unless given.

    `beats` and `no_better_than` give what changes from a cell to its counterparts.
    """

    text: str
    cell: Selector = {}
    metric: str | None = None
    beats: Selector | None = Field(None, min_length=1)
    no_better_than: Selector | None = Field(None, min_length=1)
    above: float | None = Field(None, ge=0, le=1)
    below: float | None = Field(None, ge=0, le=1)

    @model_validator(mode="after")
    def _one_relation(self) -> Self:
        if sum(given is not None for given in (self.beats, self.no_better_than, self.above, self.below)) != 1:
            raise ValueError("a claim needs exactly one of beats, no_better_than, above and below")
        return self


class PaperData(Section):
    """With `images` or `classes` (their number), the report can tell whether a run had other data."""

    name: str
    images: int | None = Field(None, ge=1)
    classes: int | None = Field(None, ge=2)


class PaperSpec(Section):
    """`budget` has the paper's values of parameters such as `epochs`; `protocol` is how it split its data."""

    title: str
    data: PaperData | None = None
    budget: Selector = {}
    protocol: Literal["grouped", "by_image"] | None = None
    figures: list[Figure] = []
    claims: list[Claim] = []
