"""Turns the parameters that a study gives into a method's full, checked config."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from study.base.exits import Exited, exit_as_error
from study.config.validation import Section, explain, refuse_boolean
from study.errors import StudyError, require_known
from trainables import Config, Method, Training
from trainables.method import BackboneUse
from trainables.registry import METHODS, load_method

NO_METHOD = f"Every cell needs a method, under params or grid: one of {', '.join(METHODS)}."


class Common(Section):
    """The parameters that the platform itself acts on, whatever the method."""

    method: str
    protocol: Literal["grouped", "by_image"] = "grouped"
    train_fraction: float = Field(1.0, gt=0, le=1)
    workers: int = Field(1, ge=1)


@dataclass(frozen=True)
class Settings:
    """All the parameters of a cell, checked."""

    common: Common
    config: Config

    @property
    def method(self) -> type[Method]:
        return find_method(self.common.method)

    @functools.cached_property
    def params(self) -> dict[str, Any]:
        """Every parameter that has an effect, with defaults filled in."""
        return self.common.model_dump() | self.config.params()

    @functools.cached_property
    def backbone(self) -> BackboneUse | None:
        return self.method.backbone_use(self.config)

    @functools.cached_property
    def training(self) -> dict[str, Any]:
        """The parameters that go into a fit's key. Pretrained weights go in by their content, and not by name."""
        left_out = {field.name for field in dataclasses.fields(self.config) if field.metadata.get("after_training")}
        if self.backbone:
            left_out.add("weights")
        return {name: value for name, value in self.config.params().items() if name not in left_out}

    def with_precision(self, precision: str) -> "Settings":
        """`precision` in place of `auto`."""
        if isinstance(self.config, Training) and self.config.precision == "auto":
            return Settings(self.common, dataclasses.replace(self.config, precision=precision))  # type: ignore[arg-type]
        return self


def find_method(name: object) -> type[Method]:
    if not isinstance(name, str) or ":" not in name:
        require_known(name, METHODS, "method must be a shipped method or module:Class")
    try:
        with exit_as_error():
            return load_method(str(name))
    except Exception as error:  # Importing runs the user's own code.
        raise StudyError(f"Method {name!r} cannot be loaded: {type(error).__name__}: {error}.") from error


def parameter_names(methods: Iterable[object]) -> set[str]:
    own = (field.name for method in methods for field in dataclasses.fields(find_method(method).Config))
    return {*Common.model_fields, *own}


_adapter: Callable[[type], TypeAdapter] = functools.cache(TypeAdapter)


def resolve(given: Mapping[str, Any]) -> Settings:
    """Parameters that the method lacks are dropped: they are meant for the study's other methods."""
    if "method" not in given:
        raise StudyError(NO_METHOD)
    config_type = find_method(given["method"]).Config
    where = f"the parameters of {given['method']}"
    types = {field.name: field.type for field in dataclasses.fields(config_type)}
    own = {name: value for name, value in given.items() if name in types}
    try:
        for name, value in own.items():
            refuse_boolean(name, value, types[name])
        common = Common.model_validate({name: given[name] for name in Common.model_fields if name in given})
        with exit_as_error():
            config = _adapter(config_type).validate_python(own)
        for name in own:
            value = getattr(config, name)
            config.require(name, not isinstance(value, float) or math.isfinite(value), "a finite number")
    except ValidationError as error:
        raise explain(error, where) from None
    except (ValueError, Exited) as error:
        raise StudyError(f"In {where}, {error}.") from None
    return Settings(common, config)
