"""Finds cells by their axes and parameters."""

import itertools
from collections.abc import Iterable
from typing import Any

from study.config.sections import CANDIDATE, Selector, choices
from study.config.value_text import value_text
from study.plan.plan import Cell


def protocol_of(cell: Cell) -> str:
    return cell.params["protocol"]


def is_by_image(cell: Cell) -> bool:
    return protocol_of(cell) == "by_image"


def matches(cell: Cell, selector: Selector) -> bool:
    has = cell.params | cell.axes
    return all(name in has and _key(has[name]) in map(_key, choices(values)) for name, values in selector.items())


class Counterparts:
    """Looks up the cells that differ from a given one only as a selector says. Both have the same protocol."""

    def __init__(self, cells: Iterable[Cell]) -> None:
        self._cells = {_place(cell.axes): cell for cell in cells}

    def of(self, cell: Cell, changes: Selector) -> list[Cell]:
        moves = {name: choices(values) for name, values in changes.items() if name in cell.axes}
        places = (
            _place(cell.axes | dict(zip(moves, values, strict=True))) for values in itertools.product(*moves.values())
        )
        found = (self._cells[place] for place in places if place in self._cells)
        return [
            other
            for other in found
            if other.id != cell.id and protocol_of(other) == protocol_of(cell) and matches(other, changes)
        ]


def with_baselines(cells: list[Cell], baseline: Selector) -> list[tuple[Cell, Cell]]:
    """The pairs that a study compares."""
    counterparts = Counterparts(cells)
    return [(cell, other) for cell in cells for other in counterparts.of(cell, baseline)]


def grid_position(cell: Cell) -> tuple:
    """The cell's place in the grid, which a search's candidates have in common."""
    return _place(cell.axes)


def _place(axes: dict[str, Any]) -> tuple:
    return tuple((name, _key(value)) for name, value in axes.items() if name != CANDIDATE)


def _key(value: object) -> str:
    """An arm named 1 is text in the grid and a number in a selector, and 1 and 1.0 are one setting."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else value_text(value)
