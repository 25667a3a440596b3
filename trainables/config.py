"""The parameters that methods have in common. A method's own config extends one of these."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from trainables.view import View

OptimizerName = Literal["adam", "adamw", "sgd", "rmsprop", "adagrad"]

PRESET: Any = None
"""The default of a parameter whose value in the paper depends on another parameter: see `Config.preset`."""


def after_training(default: Any) -> Any:
    """Declare a parameter that only `Method.decide` reads, so that all its values share one fit.

    Args:
        default: The parameter's default.

    Returns:
        A dataclass field.

    Example:
        >>> @dataclass(frozen=True, kw_only=True)
        ... class MyConfig(Training):
        ...     threshold: float = after_training(0.5)
    """
    return field(default=default, metadata={"after_training": True})


@dataclass(frozen=True, kw_only=True)
class Config(View):
    """The parameters of a method that takes no training steps. Subclass it, with one field per parameter.

    It already has the preprocessing parameters, such as `image_size`. Check values in `__post_init__`.

    Example:
        >>> @dataclass(frozen=True, kw_only=True)
        ... class NeighboursConfig(Config):
        ...     k: int = 5
        ...
        ...     def __post_init__(self):
        ...         super().__post_init__()
        ...         self.require("k", self.k >= 1, "at least 1")
    """

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Self:
        """The inverse of `params`. Parameters that this config does not have are ignored."""
        return cls(**{own.name: params[own.name] for own in fields(cls) if own.name in params})

    def params(self) -> dict[str, Any]:
        """Every parameter that has an effect."""
        unused = self.unused()
        return {own.name: getattr(self, own.name) for own in fields(self) if own.name not in unused}

    def images_per_step(self) -> int:
        return 0

    def preset(self, **values: Any) -> None:
        """Give each of these parameters its value, unless the user gave one. Call it first in `__post_init__`."""
        for name, value in values.items():
            if getattr(self, name) is PRESET:
                object.__setattr__(self, name, value)

    def unused(self) -> set[str]:
        """Parameters that the others switch off. Configs that differ only in these share a fit."""
        return set()

    def check(self) -> None:
        """Raise ValueError if a fit cannot start. May be slow: it runs only ahead of real training."""

    def work(self) -> float:
        """Rough multiply-adds, in billions, to train on one image: used to order the fits and for the ETA."""
        return 6 * (self.image_size / 224) ** 2


@dataclass(frozen=True, kw_only=True)
class Training(Config):
    """The parameters of a method that takes steps: budget, optimiser, sampler and augmentation.

    A fit ends at `epochs` or at `steps`, whichever comes first. docs/methods.md describes each parameter. Subclass it
    to add parameters or to change defaults.

    Example:
        >>> @dataclass(frozen=True, kw_only=True)
        ... class MyConfig(Training):
        ...     width: int = 16
        ...     lr: float = 3e-4
    """

    epochs: int | None = PRESET
    steps: int | None = None
    batch_size: int = 8
    patience: int | None = None
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"

    optimizer: OptimizerName = "adam"
    lr: float = 1e-3
    beta1: float = 0.9
    weight_decay: float = PRESET
    schedule: Literal["constant", "cosine"] = "constant"
    warmup: float = 0.05
    ema: float = 0.0

    sampler: Literal["natural", "equal_weight", "fixed_fraction"] = "natural"
    sampler_fraction: float = 0.3

    flip: bool = False
    vertical_flip: bool = False
    rotation: float = 0.0
    crop: float = 1.0
    jitter: float = 0.0
    noise: float = 0.0
    augment_probability: float = 1.0

    def __post_init__(self) -> None:
        self.preset_budget(epochs=200)
        self.preset(weight_decay=0.05 if self.optimizer == "adamw" else 0.0)
        super().__post_init__()
        for name in ("epochs", "steps", "patience"):
            self.require(name, getattr(self, name) is None or getattr(self, name) >= 1, "at least 1")
        self.require("batch_size", self.batch_size >= 2, "at least 2")
        self.require("lr", self.lr > 0, "above 0")
        for name in ("beta1", "warmup", "ema"):
            self.require(name, 0 <= getattr(self, name) < 1, "at least 0 and below 1")
        self.require("sampler_fraction", 0 < self.sampler_fraction < 1, "between 0 and 1")
        self.require("crop", 0 < self.crop <= 1, "above 0 and at most 1")
        self.require("augment_probability", 0 <= self.augment_probability <= 1, "between 0 and 1")
        for name in ("weight_decay", "rotation", "jitter", "noise"):
            self.require(name, getattr(self, name) >= 0, "at least 0")

    def images_per_step(self) -> int:
        return self.batch_size

    def preset_budget(self, **budget: int) -> None:
        """The paper's `epochs` or `steps`, unless the user gave either: it must not cut a longer budget short."""
        if self.epochs is None and self.steps is None:
            self.preset(**budget)

    def unused(self) -> set[str]:
        unused = super().unused()
        if self.sampler != "fixed_fraction":
            unused.add("sampler_fraction")
        if self.optimizer in ("rmsprop", "adagrad"):
            unused.add("beta1")
        if self.schedule == "constant":
            unused.add("warmup")
        return unused
