"""What a report consists of. A study saves it as report.json, from which every page and figure is drawn.

It holds counts and scores, and never a pixel, a file's name or a patient's id.
"""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Table:
    """All text. The first `labels` columns name a row, and the rows in `marked` stand out."""

    name: str
    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1
    marked: list[int] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Series:
    """Series of one `label` share a colour; those without one are grey.

    `low` and `high` are a band about a line's `y`, or whiskers about the `x` of bars and of an estimate.
    """

    kind: Literal["line", "marked_line", "steps", "points", "crosses", "bars", "estimates", "guide"]
    x: list[float]
    y: list[float]
    label: str = ""
    low: list[float] | None = None
    high: list[float] | None = None
    texts: list[str] | None = None


@dataclass(frozen=True)
class Axis:
    """With `names`, the axis has a place 0, 1, … for each."""

    label: str = ""
    names: list[str] | None = None
    log: bool = False
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Matrix:
    """`shades` sets each square's colour, between `limits`, and `texts` is written on it."""

    shades: list[list[float]]
    texts: list[list[str]] | None
    limits: tuple[float, float]


@dataclass(frozen=True)
class Panel:
    x: Axis
    y: Axis
    series: list[Series] = field(default_factory=list)
    matrix: Matrix | None = None
    title: str = ""


@dataclass(frozen=True)
class Chart:
    """`name` is its file's. `marks` is printed in the figure itself, so that a caveat goes wherever it does."""

    name: str
    title: str
    caption: str
    panels: list[Panel]
    marks: str = ""


@dataclass(frozen=True)
class Overview:
    """What the index says of a study. The first sentence of `answer` stands alone."""

    name: str
    description: str
    answer: list[str]
    caveats: list[str]
    trials: int
    finished: int


@dataclass(frozen=True)
class Report:
    """`findings` has the audit's, each with its severity, and `details` says how the study was run.

    `methods` says it too, as a paragraph for a paper.
    """

    __pydantic_config__ = {"ser_json_inf_nan": "strings"}  # JSON has no NaN.

    overview: Overview
    tables: list[Table]
    charts: list[Chart]
    data: str
    findings: list[tuple[str, str]]
    details: dict[str, str]
    methods: str = ""
