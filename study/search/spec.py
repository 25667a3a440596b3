"""The `search` section of a study file."""

from typing import Any, Self

from pydantic import Field, model_validator

from study.validation import Section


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
    """Each cell of the grid is an arm, which gets `trials` proposals; its best `confirm` run on all repeats."""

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
