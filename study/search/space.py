"""A cell's search space: which parameters apply to it, and a sample of points that shows what its trials will need."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from study.config.grid import GridPoint, expand
from study.config.sections import Range, StudySpec
from study.errors import StudyError
from trainables.view import View

# These decide which pixels, downloads and pretrainings must exist before the search starts.
_PREPARED = {"method", "backbone", "weights", *(field.name for field in dataclasses.fields(View))}

_MOST_CORNERS = 256
_MOST_PROBES = 100_000

Choose = Callable[[str, Range | list[Any], bool], Any]


def propose(point: GridPoint, spec: StudySpec, choose: Choose) -> dict[str, Any]:
    """Asks `choose(name, dimension, is_whole)` for each parameter that has an effect, given those before it.

    Choices go ahead of ranges, and the method first, since they are what switches other parameters on.
    """
    assert spec.search
    space = spec.search.space
    chosen: dict[str, Any] = {}
    waiting = sorted(space, key=lambda name: (name != "method", isinstance(space[name], Range)))
    while True:
        params = point.having(chosen, spec).settings.params
        name = next((name for name in waiting if name in params), None)
        if name is None:
            return chosen
        waiting.remove(name)
        chosen[name] = choose(name, space[name], isinstance(params[name], int))


def check_space(points: Sequence[GridPoint], spec: StudySpec, written: StudySpec) -> None:
    """Each searched parameter must have an effect in some cell.

    `--set` may remove the cells in which one of the `written` study's has it, as long as another is left to search.
    """
    if spec.search is None:
        return
    corners = spec.search.corners()
    combinations = math.prod(len(values) for name, values in corners.items() if name in _PREPARED)
    if (count := len(points) * combinations * sum(map(len, corners.values()))) > _MOST_PROBES:
        raise StudyError(
            f"A search may need {_MOST_PROBES:,} settings to be checked and prepared at most, not {count:,}; give it "
            "fewer choices of method, backbone, weights and preprocessing, or the grid fewer cells."
        )
    idle = _without_effect(points, spec)
    if idle and idle != corners.keys() and written.search:
        with contextlib.suppress(StudyError):  # The file may be incomplete without --set.
            idle -= written.search.space.keys() - _without_effect(expand(written), written)
    if idle:
        raise StudyError(
            f"A searched parameter must have an effect, and {min(idle)} has none with this study's methods and other "
            "parameters; remove it from search.space, or set the parameter that switches it on."
        )


def _without_effect(points: Sequence[GridPoint], spec: StudySpec) -> set[str]:
    """The searched parameters that no cell has, whatever values the others take."""
    assert spec.search
    corners = spec.search.corners()
    # One change at a time switches most parameters on, and the combinations serve the rest.
    singles = [{name: value} for name, values in corners.items() for value in values]
    combined = itertools.islice(itertools.product(*corners.values()), _MOST_CORNERS)
    idle = set(corners)
    for changes in (*singles, *(dict(zip(corners, values, strict=True)) for values in combined)):
        for point in points:
            idle -= point.having(changes, spec).settings.params.keys()
            if not idle:
                return idle
    return idle


def probes(point: GridPoint, spec: StudySpec) -> list[GridPoint]:
    """Points that try each choice, each end of a range, and every combination that needs preparing."""
    if spec.search is None:
        return []
    corners = spec.search.corners()
    prepared = {name: values for name, values in corners.items() if name in _PREPARED}
    for name in prepared:
        if isinstance(spec.search.space[name], Range):
            raise StudyError(f"search.space.{name} must be a list of choices: each value is prepared beforehand.")
    combinations = [dict(zip(prepared, values, strict=True)) for values in itertools.product(*prepared.values())]
    others = [{name: value} for name in corners if name not in prepared for value in corners[name]]
    return [point.having(combination | other, spec) for combination in combinations for other in others or [{}]]
