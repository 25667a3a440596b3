"""A study file's contents, typed. docs/study-files.md describes each key."""

from typing import Any, Self

from pydantic import Field, model_validator

from study.analysis.spec import AnalysisSpec, PaperSpec
from study.data.spec import DataSpec, SplitSpec
from study.execution.spec import ResourcesSpec
from study.search.spec import SearchSpec
from study.validation import Section

Params = dict[str, Any]
Axis = list[Any] | dict[str, Params]

PHANTOMS = "phantoms"
"""The pretraining that stands in for ImageNet in a demo."""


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
    select: str = "accuracy"
    baseline: Params = {}
    analysis: AnalysisSpec = AnalysisSpec()
    paper: PaperSpec | None = None
    resources: ResourcesSpec = ResourcesSpec()
    log_images: bool = False
    demo: Params = {}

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
            if self.split.folds:
                raise ValueError("a search holds one test set fixed, so it cannot go with split.folds")
            if "candidate" in self.grid:
                raise ValueError("a search adds the axis candidate, so the grid must not have one")
            for name in self.search.space:
                if any(name in setting for setting in self._given()):
                    raise ValueError(f"{name} must be searched, or be under params or grid, not both")
        return self

    def settings(self) -> list[Params]:
        """Every place where the study's cells get parameters, one value a parameter."""
        corners = self.search.corners() if self.search else {}
        return self._given() + [{name: value} for name, values in corners.items() for value in values]

    def _given(self) -> list[Params]:
        found = [self.params]
        for name, axis in self.grid.items():
            found += axis.values() if isinstance(axis, dict) else [{name: value} for value in axis]
        return found

    def methods(self) -> list[Any]:
        return [setting["method"] for setting in self.settings() if "method" in setting]
