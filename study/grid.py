"""Expands a study's grid into cells, checking every name and value on the way."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from study.errors import StudyError, require_known
from study.params import Resolved, parameter_names, resolve
from study.spec import StudySpec

MAX_TRIALS = 20_000


@dataclass(frozen=True)
class Point:
    """A cell before it meets the data: its value or arm on each axis, and the parameters that follow."""

    axes: dict[str, Any]
    resolved: Resolved


def check_names(spec: StudySpec, methods: Iterable[object]) -> None:
    """Each parameter must belong to one of `methods`."""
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


def expand(spec: StudySpec) -> list[Point]:
    trials = math.prod(map(len, spec.grid.values())) * spec.repeats * (spec.split.folds or 1)
    if trials > MAX_TRIALS:
        raise StudyError(f"A study may have at most {MAX_TRIALS:,} trials, not {trials:,}; narrow it, or search.")
    points = [
        _point(spec, dict(zip(spec.grid, values, strict=True))) for values in itertools.product(*spec.grid.values())
    ]
    for name, axis in spec.grid.items():
        if len(set(axis)) < len(axis):
            raise StudyError(f"grid.{name} must not repeat a value, as {axis} does.")
    return points


def _point(spec: StudySpec, axes: dict[str, Any]) -> Point:
    given = dict(spec.params)
    source: dict[str, str] = {}
    for name, value in axes.items():
        axis = spec.grid[name]
        for key, setting in (axis[value] if isinstance(axis, dict) else {name: value}).items():
            if key in source:
                raise StudyError(f"One axis at most may set {key}, and both {source[key]} and {name} do.")
            given[key], source[key] = setting, name
    return Point(axes, resolve(given))
