"""Expands a study's grid into cells, checking every name and value on the way."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from study.config.params import NO_METHOD, Settings, parameter_names, resolve
from study.config.pretraining import with_demo_weights
from study.config.sections import StudySpec
from study.config.value_text import setting_name
from study.errors import StudyError, require_known

MAX_TRIALS = 20_000


@dataclass(frozen=True)
class GridPoint:
    """A cell before the data is read: its value or arm on each axis, the parameters given for it, and all settings."""

    axes: dict[str, Any]
    given: dict[str, Any]
    settings: Settings

    @classmethod
    def of(cls, axes: dict[str, Any], given: dict[str, Any], spec: StudySpec) -> "GridPoint":
        return cls(axes, given, with_demo_weights(resolve(given), spec))

    def having(self, changes: dict[str, Any], spec: StudySpec) -> "GridPoint":
        return GridPoint.of(self.axes, self.given | changes, spec)

    @property
    def name(self) -> str:
        return " · ".join(itertools.starmap(setting_name, self.axes.items())) or self.settings.common.method


def check_names(spec: StudySpec, methods: Iterable[object]) -> None:
    """Each parameter must belong to one of `methods`."""
    if not spec.methods():
        raise StudyError(NO_METHOD)
    known = parameter_names(methods)
    for name in (name for setting in spec.settings() for name in setting):
        fields = set(StudySpec.model_fields) - {name}
        require_known(name, known | fields, "A parameter must be one that the study's methods have")
    for name, axis in spec.grid.items():
        if isinstance(axis, dict) and name in known:
            raise StudyError(f"An axis of named arms needs a name of its own, and {name!r} is a parameter.")
    for pretraining in spec.pretraining.values():
        known = parameter_names([pretraining.params.get("method", "classifier")])
        for name in pretraining.params:
            require_known(name, known, "A pretraining's parameter must be one that its method has")


def check_baseline(spec: StudySpec) -> None:
    for name, value in spec.baseline.items():
        require_known(name, spec.grid, "baseline must name axes of the grid")
        axis = spec.grid[name]
        require_known(str(value) if isinstance(axis, dict) else value, axis, f"baseline.{name} must be on its axis")


def check_size(spec: StudySpec) -> None:
    each = spec.repeats * (spec.split.folds or 1)
    if spec.search:
        each = each * spec.search.confirm + spec.search.trials
    trials = math.prod(map(len, spec.grid.values())) * each
    if trials > MAX_TRIALS:
        raise StudyError(f"A study may have at most {MAX_TRIALS:,} trials, not {trials:,}.")


def expand(spec: StudySpec) -> list[GridPoint]:
    check_size(spec)
    points = [
        _point(spec, dict(zip(spec.grid, values, strict=True))) for values in itertools.product(*spec.grid.values())
    ]
    for name, axis in spec.grid.items():
        if len(set(axis)) < len(axis):
            raise StudyError(f"grid.{name} must not repeat a value, as {axis} does.")
    return points


def _point(spec: StudySpec, axes: dict[str, Any]) -> GridPoint:
    # Until its search has run, a cell takes the first value of each searched parameter.
    given = {name: values[0] for name, values in (spec.search.corners() if spec.search else {}).items()} | spec.params
    source: dict[str, str] = {}
    for name, value in axes.items():
        axis = spec.grid[name]
        for key, setting in (axis[value] if isinstance(axis, dict) else {name: value}).items():
            if key in source:
                raise StudyError(f"One axis at most may set {key}, and both {source[key]} and {name} do.")
            given[key], source[key] = setting, name
    return GridPoint.of(axes, given, spec)
