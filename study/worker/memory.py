"""How many fits a GPU holds at once, from the memory that each is measured to take."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

_USABLE = 0.85
# Validation and the copy of the best weights come after a fit is measured.
_LATER_GROWTH = 1.5


@dataclass
class MemoryBudget:
    """`in_use` gives the bytes that the process holds now. `fits` has the bytes of each running fit, by key."""

    limit: float = math.inf
    in_use: Callable[[], float] = lambda: 0
    fits: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of_gpu(cls) -> "MemoryBudget":
        torch.cuda.empty_cache()
        return cls(_USABLE * torch.cuda.mem_get_info()[0], torch.cuda.memory_reserved)

    def has_room(self) -> bool:
        """Whether there is room for another fit like the largest. Larger fits are started first."""
        return not self.fits or sum(self.fits.values()) + max(self.fits.values()) <= self.limit

    @contextmanager
    def measuring(self, key: str) -> Iterator[None]:
        """The block must start the fit and take its first steps, and no other fit may run meanwhile."""
        self.fits[key] = 0
        before = self.in_use()
        yield
        self.fits[key] = _LATER_GROWTH * max(self.in_use() - before, 0)
