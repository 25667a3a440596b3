"""What the command's process and the Ray driver say to each other."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from study.plan.cohort import Evaluation
from study.plan.plan import Plan

if TYPE_CHECKING:
    from study.plan.planner import Planner


@dataclass(frozen=True)
class Order:
    """Work for the driver. It chooses each fit's resources from `plan`."""

    plan: Plan


@dataclass(frozen=True)
class Train(Order):
    """Train the fits with these keys."""

    keys: list[str]


@dataclass(frozen=True)
class Evaluate(Order):
    """Score external cohorts with finished fits."""

    jobs: list[Evaluation]


@dataclass(frozen=True)
class Search(Order):
    """Spend the rest of the search's budget."""

    planner: "Planner"


@dataclass(frozen=True)
class TimeFits(Order):
    """Time a few steps of these fits on a worker. The answer is the device, the number of workers and the costs."""

    keys: list[str]


@dataclass(frozen=True)
class FindPrecision(Order):
    """Ask a worker for the best precision on its hardware."""


@dataclass(frozen=True)
class Hardware:
    """From the driver: the nodes that train."""

    description: str
    cpus: int
    gpus: int


@dataclass(frozen=True)
class Waiting:
    """From the driver: why nothing trains yet."""

    reason: str


@dataclass(frozen=True)
class Done:
    """From the driver: an order has been carried out."""

    answer: Any


@dataclass(frozen=True)
class Refusal:
    """From the driver: the run cannot go on."""

    reason: str


Notice = Hardware | Waiting | Refusal
