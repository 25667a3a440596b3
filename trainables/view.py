"""How an image file becomes the square of pixels that a method sees."""

from dataclasses import dataclass, fields
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class View:
    """The parameters that act once an image, before training. Fits with equal views share their pixels."""

    image_size: int = 224
    resize: Literal["stretch", "pad", "crop"] = "stretch"

    def __post_init__(self) -> None:
        self.require("image_size", 8 <= self.image_size <= 2048, "between 8 and 2048")

    def require(self, name: str, holds: bool, rule: str) -> None:
        """Refuse the value of parameter `name` unless `holds`."""
        if not holds:
            raise ValueError(f"{name} must be {rule}, not {getattr(self, name)!r}")

    def view(self) -> "View":
        """The view alone, without the parameters that a subclass adds."""
        return View(**{field.name: getattr(self, field.name) for field in fields(View)})
