"""How an image file becomes the square of pixels that a method sees."""

import re
from dataclasses import dataclass, fields
from typing import Literal

WINDOWS = {"lung": (-1000, 400), "soft_tissue": (-160, 240), "bone": (-450, 1050), "brain": (0, 80)}


@dataclass(frozen=True, kw_only=True)
class View:
    """The preprocessing parameters, applied in this order before training. Fits with equal views share pixels.

    `window` is `auto` (the file's own), a name in `WINDOWS`, or `LOW..HIGH` in Hounsfield units or stored values;
    8-bit pictures have been windowed already, and ignore it. `border` is the share cut from each of the four sides.
    With `color` at `auto`, a dataset has three channels if any of its images is in colour.
    """

    window: str = "auto"
    color: Literal["auto", "grey", "rgb"] = "auto"
    filter: Literal["none", "wiener"] = "none"
    lung_extraction: bool = False
    border: float = 0.0
    resize: Literal["stretch", "pad", "crop"] = "stretch"
    image_size: int = 224

    def __post_init__(self) -> None:
        self.require("image_size", 8 <= self.image_size <= 2048, "between 8 and 2048")
        self.require("border", 0 <= self.border <= 0.4, "between 0 and 0.4")
        rule = f"auto, {', '.join(WINDOWS)} or a rising range such as -1000..400"
        self.require("window", self.window == "auto" or self.window_range() is not None, rule)

    def require(self, name: str, holds: bool, rule: str) -> None:
        """Refuse the value of parameter `name` unless `holds`."""
        if not holds:
            raise ValueError(f"{name} must be {rule}, not {getattr(self, name)!r}")

    def window_range(self) -> tuple[float, float] | None:
        """The values that show as black and as white, unless the file decides."""
        ends = re.fullmatch(r"(-?\d+(?:\.\d+)?)\.\.(-?\d+(?:\.\d+)?)", self.window)
        if ends and float(ends[1]) < float(ends[2]):
            return float(ends[1]), float(ends[2])
        return WINDOWS.get(self.window)

    def view(self) -> "View":
        """The view alone, without the parameters that a subclass adds."""
        return View(**{field.name: getattr(self, field.name) for field in fields(View)})
