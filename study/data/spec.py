"""The `data` and `split` sections of a study file."""

from typing import Any, Self

from pydantic import Field, model_validator

from study.validation import Section


class DataSpec(Section):
    """`name` is a name under the data root, or a path. `phantom` is the kind of image that `--demo` makes."""

    name: str
    rename: dict[str, str] = {}
    positive: str | None = None
    phantom: str = "chest"

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given


class SplitSpec(Section):
    """`val` is a share of what the test set leaves. With no rule for the test set, it is a fifth."""

    test: float | None = Field(None, gt=0, lt=1)
    test_per_class: int | None = Field(None, ge=1)
    folds: int | None = Field(None, ge=2)
    val: float = Field(0.2, gt=0, lt=1)

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if sum(rule is not None for rule in (self.test, self.test_per_class, self.folds)) > 1:
            raise ValueError("only one of test, test_per_class and folds may be given")
        return self
