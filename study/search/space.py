"""An arm's search space: which parameters apply to it, and a sample that shows what its trials will need."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

from study.errors import StudyError
from study.grid import Point
from study.search.spec import Range
from study.spec import StudySpec
from trainables.view import View

# These decide which pixels, downloads and pretrainings must exist before the search starts.
_PREPARED = {"method", "backbone", "weights", *(field.name for field in dataclasses.fields(View))}

Choose = Callable[[str, Range | list[Any], bool], Any]


def propose(arm: Point, spec: StudySpec, choose: Choose) -> dict[str, Any]:
    """Asks `choose(name, dimension, is_whole)` for each parameter that has an effect, given those before it.

    Choices go ahead of ranges, and the method first, since they are what switches other parameters on.
    """
    assert spec.search
    space = spec.search.space
    chosen: dict[str, Any] = {}
    waiting = sorted(space, key=lambda name: (name != "method", isinstance(space[name], Range)))
    while True:
        params = arm.having(chosen, spec).resolved.params
        name = next((name for name in waiting if name in params), None)
        if name is None:
            return chosen
        waiting.remove(name)
        chosen[name] = choose(name, space[name], isinstance(params[name], int))


def probes(arm: Point, spec: StudySpec) -> list[Point]:
    """Points that try each choice and each end of a range, and every combination that needs preparing."""
    assert spec.search
    corners = spec.search.corners()
    prepared = {name: values for name, values in corners.items() if name in _PREPARED}
    for name in prepared:
        if isinstance(spec.search.space[name], Range):
            raise StudyError(f"search.space.{name} must be a list of choices: each value is prepared beforehand.")
    combinations = [dict(zip(prepared, values, strict=True)) for values in itertools.product(*prepared.values())]
    others = [{name: value} for name in corners if name not in prepared for value in corners[name]]
    return [arm.having(combination | other, spec) for combination in combinations for other in others or [{}]]
