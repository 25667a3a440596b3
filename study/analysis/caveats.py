"""What a reader must know before trusting a number. Every output carries the caveats that apply to it."""

from collections.abc import Iterable

from study.analysis.matching import is_leaky
from study.config.sections import PHANTOMS
from study.plan.plan import Cell, Plan


def caveats(plan: Plan, cells: Iterable[Cell]) -> list[str]:
    """The caveats that apply to `cells`, as sentences."""
    return list(_found(plan, list(cells)).values())


def marks(plan: Plan, cells: Iterable[Cell]) -> str:
    """The same in a few words, for a column or the foot of a chart."""
    return "; ".join(_found(plan, list(cells)))


def _found(plan: Plan, cells: list[Cell]) -> dict[str, str]:
    found = {}
    if plan.synthetic:
        found["synthetic data"] = "SYNTHETIC data: these scores come from generated phantoms, not from patients."
    if any(map(is_leaky, cells)):
        found["by_image is leaky"] = (
            "LEAKY: protocol by_image lets a patient's images, and near-identical ones, be in both the training and "
            "the test set, which inflates scores."
        )
    if any(_starts_from_phantoms(plan, cell) for cell in cells):
        found["phantom pretraining"] = "A short pretraining on phantoms stands in for ImageNet weights."
    if skipped := sum(finding.count for finding in plan.data.findings if finding.kind.startswith("skipped")):
        found[f"{skipped:,} skipped"] = f"Faulty files or rows were skipped: {skipped:,} are not in these results."
    return found


def _starts_from_phantoms(plan: Plan, cell: Cell) -> bool:
    """In a demo the phantoms stand in for ImageNet, which is also where a pretraining starts by default."""
    weights = cell.params.get("weights")
    while weights != PHANTOMS and weights in plan.spec.pretraining:
        weights = plan.spec.pretraining[weights].params.get("weights", "imagenet")
    return weights == PHANTOMS or (weights == "imagenet" and PHANTOMS in plan.spec.pretraining)
