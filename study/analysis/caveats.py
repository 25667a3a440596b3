"""What a reader must know before trusting a number. Every output carries the caveats that apply to it."""

from collections.abc import Iterable, Iterator

from study.analysis.matching import is_by_image
from study.config.sections import PHANTOMS
from study.data.summary import DataSummary
from study.plan.plan import Cell, Plan


def caveats(plan: Plan, cells: Iterable[Cell], cohorts: Iterable[str] = ()) -> list[str]:
    """The caveats that apply to `cells` and to their scores on `cohorts`, as sentences."""
    return list((_found(plan, list(cells)) | _of_cohorts(plan, cohorts)).values())


def marks(plan: Plan, cells: Iterable[Cell], cohorts: Iterable[str] = ()) -> str:
    """The same in a few words, for a column or the foot of a chart."""
    return "; ".join(_found(plan, list(cells)) | _of_cohorts(plan, cohorts))


def is_leaky(plan: Plan, cell: Cell) -> bool:
    """Whether the cell's split is known to put one patient or picture in several sets."""
    return is_by_image(cell) or bool(_official_leaks(plan))


def _found(plan: Plan, cells: list[Cell]) -> dict[str, str]:
    found = {}
    if plan.synthetic:
        found["synthetic data"] = "SYNTHETIC data: these scores come from generated phantoms, not from patients."
    if any(map(is_by_image, cells)):
        found["by_image is leaky"] = (
            "LEAKY: protocol by_image lets a patient's images, and near-identical ones, be in both the training and "
            "the test set, which inflates scores."
        )
    found |= _of_split(plan) | _of_audit(plan)
    starts = {weights for cell in cells for weights in _starts(plan, cell)}
    # In a demo the phantoms stand in for ImageNet.
    if PHANTOMS in starts or ("imagenet" in starts and PHANTOMS in plan.spec.pretraining):
        found["phantom pretraining"] = "A short pretraining on phantoms stands in for ImageNet weights."
    if starts & set(plan.unchecked_weights):
        found["overlap not checked"] = (
            "The starting weights come from an exported model whose training images are not all known to this output "
            "folder, so their overlap with the test set was not checked."
        )
    if skipped := sum(finding.count for finding in plan.data.findings if finding.kind.startswith("skipped")):
        found[f"{skipped:,} skipped"] = f"Faulty files or rows were skipped: {skipped:,} are not in these results."
    return found


def _of_split(plan: Plan) -> dict[str, str]:
    findings = {finding.kind: finding for finding in plan.data.findings}
    found = {}
    if leaks := _official_leaks(plan):
        found["official split is leaky"] = (
            f"LEAKY: in the official split, {' and '.join(leaks)}, which inflates scores."
        )
    if pooled := findings.get("published_pooled"):
        found["published sets pooled"] = pooled.message
    if lacking := findings.get("test_lacks_classes"):
        found["test set lacks classes"] = lacking.message
    return found


def _of_audit(plan: Plan) -> dict[str, str]:
    findings = {finding.kind: finding for finding in plan.data.findings}
    found = {}
    if unnamed := findings.get("no_patient"):
        found["patient ids missing"] = (
            f"Patient ids are missing for {unnamed.count:,} of {plan.data.images:,} images, so the split could not "
            "keep those patients together."
        )
    if not plan.spec.data.near_copies:
        found["near copies not grouped"] = (
            "data.near_copies is false, so near copies of one image may be in both the training and the test set."
        )
    return found | _shortcuts(plan.data)


def _shortcuts(data: DataSummary) -> dict[str, str]:
    found = (finding for finding in data.findings if finding.kind.startswith("shortcut_"))
    return {f"{finding.kind.removeprefix('shortcut_')} predicts the label": finding.message for finding in found}


def _of_cohorts(plan: Plan, names: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in names:
        data = plan.cohorts[name].data
        own = _shortcuts(data)
        findings = {finding.kind: finding for finding in data.findings}
        if coinciding := findings.get("cohort_ids_coincide"):
            own["patients may overlap"] = coinciding.message
        if "no_patient" in findings:
            own["patient ids missing"] = "Patient ids are missing, so the intervals may be too narrow."
        found |= {f"{name}: {mark}": f"In the cohort {name}: {sentence}" for mark, sentence in own.items()}
    return found


def _official_leaks(plan: Plan) -> list[str]:
    """What the audit found, if the study keeps the official split."""
    causes = {"split_overlap_patients": "their patient", "split_overlap_duplicates": "a duplicate"}
    leaks = (finding for finding in plan.data.findings if plan.spec.split.official and finding.kind in causes)
    return [f"{leak.count:,} images have {causes[leak.kind]} in another set" for leak in leaks]


def _starts(plan: Plan, cell: Cell) -> Iterator[object]:
    """The cell's `weights`, and then those of each pretraining behind it."""
    weights = cell.params.get("weights")
    yield weights
    while weights in plan.spec.pretraining:
        weights = plan.spec.pretraining[weights].params.get("weights", "imagenet")
        yield weights
