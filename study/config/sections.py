"""Every section of a study file, typed. docs/study-files.md describes each key."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from study.config.validation import Section

Role = Literal["image", "label", "patient", "split", "source"]
Meaning = Literal["absent", "present", "skip"]
Selector = dict[str, Any]
"""Axes or parameters, each with a value or a list of values. It matches the cells that have one value of each."""

Params = dict[str, Any]
Axis = list[Any] | dict[str, Params]

PHANTOMS = "phantoms"
"""The pretraining that stands in for ImageNet in a demo."""

CANDIDATE = "candidate"
"""The axis that a search adds: the rank of the settings that it confirms."""

BUDGET = ("epochs", "steps")
"""The parameters that set the length of a fit."""

_SPECIFICITY = 0.9


def choices(values: Any) -> list[Any]:
    """The values that one entry of a `Selector` allows."""
    return values if isinstance(values, list) else [values]


class DataSpec(Section):
    name: str = Field(description="A name under the data root, or a path.")
    table: str | None = Field(
        None, description="The label file in the data's folder; `*` may stand for any text. `none` reads no table."
    )
    columns: dict[Role, str | list[str] | None] = Field(
        {}, description="The table's column for a role. `label` may list several columns of 0 and 1."
    )
    blank: Meaning | None = Field(None, description="What an empty cell means in a column of findings.")
    uncertain: Meaning | None = Field(None, description="What -1 means in a column of findings.")
    multilabel: bool | None = Field(
        None, description="Whether an image may have several labels, such as one from each of its rows."
    )
    patient_pattern: str | None = Field(
        None, description="A regular expression whose group is the patient's id in an image's path, or `none`."
    )
    near_copies: bool = Field(True, description="Keep near copies together in a split. Exact copies always are.")
    rename: dict[str, str] = Field({}, description="Old class name to new. Classes with one new name merge.")
    classes: list[str] | None = Field(None, description="The only classes, after renaming. Other labels are faults.")
    ignore: list[str] = Field([], description="Classes to leave out, after renaming.")
    positive: str | None = Field(None, description="The class that is to be detected.")
    per_class: int | None = Field(None, ge=1, description="Use a fixed random subset of this many images per class.")
    readers: int = Field(3, ge=1, le=4, description="LIDC-IDRI: how many readers must outline a nodule on a slice.")
    skip_faults: bool = Field(False, description="Leave out faulty files and rows, and record how many.")
    phantom: str = Field("chest", description="The kind of synthetic image that --demo makes.")

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given

    @model_validator(mode="before")
    @classmethod
    def _check_class_names(cls, given: Any) -> Any:
        for key in ("positive", "classes", "ignore", "rename") if isinstance(given, dict) else ():
            value = given.get(key)
            names = [*value, *value.values()] if isinstance(value, dict) else choices(value)
            if any(isinstance(name, bool) for name in names):
                raise ValueError(f"{key} names a class that YAML reads as true or false; quote it, as in 'yes'")
        return given


class CohortSpec(DataSpec):
    """Other data that every finished trial is scored on. Its positive class is the study's."""

    shared_ids: bool = Field(False, description="Its table's patient ids name the same people as the study's do.")


class SplitSpec(Section):
    """With no rule for the test set, it is the dataset's own, or else a fifth of the images."""

    test: float | None = Field(None, gt=0, lt=1, description="The test set's share of each class.")
    test_per_class: int | None = Field(None, ge=1, description="The test set's number of images of each class.")
    folds: int | None = Field(None, ge=2, description="Cross-validation: each fold is the test set once.")
    official: bool = Field(False, description="Keep the publisher's split.")
    hold_out: list[str] = Field([], description="The sources or sites whose images are the test set.")
    leave_one_site_out: bool = Field(False, description="Cross-validation with each source or site as one fold.")
    val: float = Field(0.2, gt=0, lt=1, description="The validation set's share of what the test set leaves.")

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, given: Any) -> Any:
        if isinstance(given, str) and given not in ("official", "leave_one_site_out"):
            raise ValueError(f"it must be official, leave_one_site_out, or keys such as {{test: 0.2}}, not {given!r}")
        return {given: True} if isinstance(given, str) else given

    @field_validator("hold_out", mode="before")
    @classmethod
    def _from_one(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | int) else given

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.rules > 1:
            raise ValueError(
                "only one of test, test_per_class, folds, official, hold_out and leave_one_site_out may be given"
            )
        return self

    @property
    def rules(self) -> int:
        """How many rules for the test set are given. A plan keeps the number of sites in `folds`."""
        folded = self.folds or self.leave_one_site_out
        return sum(map(bool, (self.test, self.test_per_class, folded, self.official, self.hold_out)))


class Range(Section):
    """Both ends are included. A parameter that takes whole numbers gets whole numbers."""

    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low must be below high, not {self.low:g} and {self.high:g}")
        if self.log and self.low <= 0:
            raise ValueError(f"low must be above 0 on a log scale, not {self.low:g}")
        return self


class SearchSpec(Section):
    """Each cell of the grid gets `trials` proposals, and its best `confirm` then run on all repeats."""

    space: dict[str, Range | list[Any]]
    trials: int = Field(20, ge=1)
    confirm: int = Field(3, ge=1)
    stop_early: bool = True

    @model_validator(mode="after")
    def _check_space(self) -> Self:
        for name, dimension in self.space.items():
            if name in ("protocol", "train_fraction", "workers"):
                raise ValueError(f"{name} cannot be searched; make it an axis of the grid")
            if isinstance(dimension, list) and not dimension:
                raise ValueError(f"space.{name} must have at least one choice")
        return self

    def corners(self) -> dict[str, list[Any]]:
        """Each parameter's choices, or the ends of its range."""
        return {name: [d.low, d.high] if isinstance(d, Range) else d for name, d in self.space.items()}


class AnalysisSpec(Section):
    """`metrics` are the columns of the tables that people read; the Parquet and CSV files have them all.

    `specificity`, or else `sensitivity`, is what the clinical threshold must reach on validation. `margin` is the
    smallest difference that matters. `columns` is the axis that runs across the pivoted table. `patient_pooling` is
    how a patient's images give one score.
    """

    metrics: list[str] = [
        "accuracy",
        "balanced_accuracy",
        "precision",
        "sensitivity",
        "specificity",
        "f1",
        "mcc",
        "auc",
    ]
    specificity: float | None = Field(_SPECIFICITY, gt=0, le=1)
    sensitivity: float | None = Field(None, gt=0, le=1)
    margin: float = Field(0.01, gt=0, lt=1)
    columns: str | None = None
    subgroups: list[str] | None = Field(
        None, max_length=20, description="Columns of the label table. By default sex, age and source, where they exist."
    )
    patient_pooling: Literal["mean", "max"] = "mean"

    @model_validator(mode="before")
    @classmethod
    def _one_target(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("sensitivity") is None:
            return given
        if given.get("specificity") is not None:
            raise ValueError("there is one threshold, so only one of sensitivity and specificity may be given")
        return given | {"specificity": None}

    @property
    def target(self) -> tuple[str, float]:
        """The metric that the threshold is chosen for, and the value that it must reach."""
        return (
            ("sensitivity", self.sensitivity) if self.sensitivity else ("specificity", self.specificity or _SPECIFICITY)
        )

    @property
    def target_text(self) -> str:
        return "a {} of at least {:g}".format(*self.target)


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


class ResourcesSpec(Section):
    """What one fit gets. Whatever is left out follows from the hardware and the fit's size."""

    cpus: int | None = Field(None, ge=1)
    gpus: float | None = Field(None, ge=0, le=1)


class PretrainingSpec(Section):
    """A fit on other data, whose backbone starts each fit that names it in `weights`."""

    data: DataSpec
    split: SplitSpec = SplitSpec(test=0.1, val=0.1)
    params: Params = {}
    select: str = "auc"


class StudySpec(Section):
    description: str = ""
    data: DataSpec
    split: SplitSpec = SplitSpec()
    repeats: int = Field(3, ge=1)
    seed: int = Field(0, ge=0, lt=2**31)
    params: Params = {}
    grid: dict[str, Axis] = {}
    search: SearchSpec | None = None
    pretraining: dict[str, PretrainingSpec] = {}
    external: dict[str, CohortSpec] = {}
    select: str = "accuracy"
    baseline: Params = {}
    analysis: AnalysisSpec = AnalysisSpec()
    paper: PaperSpec | None = None
    resources: ResourcesSpec = ResourcesSpec()
    log_images: bool = False
    demo: Params = {}

    @field_validator("external")
    @classmethod
    def _check_cohort_names(cls, cohorts: dict[str, CohortSpec]) -> dict[str, CohortSpec]:
        for name in cohorts:
            if name in ("train", "val", "test") or not re.fullmatch(r"\w[\w -]{0,39}", name):
                rule = "up to 40 letters, digits, spaces, _ and -, and not train, val or test"
                raise ValueError(f"a cohort's name must be {rule}, not {name!r}")
        return cohorts

    @model_validator(mode="after")
    def _check_axes(self) -> Self:
        for name, value in self.params.items():
            if isinstance(value, list | dict):
                raise ValueError(f"params.{name} must be one value, not {value!r}; several go under grid")
        for name, axis in self.grid.items():
            if not axis:
                raise ValueError(f"grid.{name} must have at least one value")
            if name in self.params:
                raise ValueError(f"{name} must be under params or under grid, not both")
        if self.search:
            if self.split.folds or self.split.leave_one_site_out:
                raise ValueError(
                    "a search holds one test set fixed, so it cannot go with split.folds or leave_one_site_out"
                )
            if CANDIDATE in self.grid:
                raise ValueError("a search adds the axis candidate, so the grid must not have one")
            for name in self.search.space:
                if any(name in setting for setting in self._given()):
                    raise ValueError(f"{name} must be searched, or be under params or grid, not both")
        return self

    def settings(self) -> list[Params]:
        """Every place where the study's cells get parameters, each with one value per parameter."""
        corners = self.search.corners() if self.search else {}
        return self._given() + [{name: value} for name, values in corners.items() for value in values]

    def _given(self) -> list[Params]:
        found = [self.params]
        for name, axis in self.grid.items():
            found += axis.values() if isinstance(axis, dict) else [{name: value} for value in axis]
        return found

    def methods(self) -> list[Any]:
        return [setting["method"] for setting in self.settings() if "method" in setting]

    def all_methods(self) -> list[str]:
        """The methods of the cells and of the pretrainings."""
        pretrainings = (pretraining.params.get("method", "classifier") for pretraining in self.pretraining.values())
        return [str(method) for method in (*self.methods(), *pretrainings)]
