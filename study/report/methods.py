"""A paragraph of methods for a paper, from the plan and from the trials that have finished."""

from collections.abc import Iterator, Sequence

from study.analysis.caveats import caveats
from study.analysis.flow import exclusions
from study.analysis.frames import read_search
from study.analysis.results import Results
from study.analysis.selection import best_cell
from study.analysis.statistics import ALPHA
from study.config.metric_names import by_image
from study.config.value_text import value_text
from study.data.subgroups import FEWEST_PATIENTS
from study.data.summary import DataSummary
from study.plan.plan import Cell
from study.report.tables import POOLING, metric_title

_MOST_LISTED = 12
_AUGMENTATIONS = ("flip", "vertical_flip", "rotation", "crop", "jitter", "noise")
# These have sentences of their own, or no effect on the result.
_TOLD_ELSEWHERE = {"method", "backbone", "weights", "image_size", "protocol", "workers"}
_INACTIVE = {
    **dict.fromkeys((*_AUGMENTATIONS, "border", "lung_extraction", "weight_decay", "ema", "tta"), 0),
    **dict.fromkeys(("label_smoothing", "class_weights", "hard_fraction"), 0),
    **dict.fromkeys(("crop", "train_fraction", "augment_probability", "layer_decay"), 1),
    **{"window": "auto", "color": "auto", "filter": "none"},
}


def methods(results: Results) -> str:
    """Empty until validation has chosen a leader."""
    if (leader := best_cell(results)) is None:
        return ""
    parts = (_data(results), _split(results), _models(results, leader), _evaluation(results), _software(results))
    sentences = [sentence for part in parts for sentence in part]
    if limits := caveats(results.plan, results.plan.cells.values(), results.plan.cohorts):
        sentences += ["The following limits apply.", *limits]
    return " ".join(sentences)


def provenance(results: Results) -> dict[str, list[str]]:
    """Each fact that the finished fits recorded, such as `hardware` or `version.torch`, with its distinct values."""
    found: dict[str, set[str]] = {}
    for result in results.by_trial.values():
        for name, value in result.record.provenance.items() if result.record else ():
            found.setdefault(name, set()).add(value)
    return {name: sorted(values) for name, values in found.items()}


def shown_value(value: object) -> str:
    """A weights file is shown by its name, since its folder may be private."""
    text = f"{value:g}" if isinstance(value, float) else value_text(value)
    return text if text.startswith("hf-hub:") else text.rpartition("/")[2]


def _data(results: Results) -> Iterator[str]:
    plan, patients = results.plan, results.cases["patient"]
    yield f"The dataset {plan.data.name} had {_images(plan.data, patients.nunique() if patients.notna().all() else 0)}."
    if plan.data.positive is not None:
        yield f"The positive class was {plan.data.classes[plan.data.positive]}."
    if any(finding.kind == "inferred_patients" for finding in plan.data.findings):
        yield "Patients were inferred from the files' paths."
    if "grouped" in results.protocols:
        copies = "exact or near copies" if plan.spec.data.near_copies else "exact copies"
        of_patients = "A patient's images and" if patients.notna().any() else "Images that are"
        kept = "" if plan.spec.split.official else ", and no group was divided between sets"
        yield f"{of_patients} {copies} were grouped, which gave {plan.data.groups:,} groups{kept}."


def _images(data: DataSummary, patients: int) -> str:
    counts = _listed([f"{count:,} {name}" for name, count in data.counts.items()])
    text = f"{data.images:,} images" + (f" of {patients:,} patients" if patients else "") + f" ({counts})"
    if left_out := exclusions(data):
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in left_out.items())
        text += f", after {sum(left_out.values()):,} files were left out ({reasons})"
    return text


def _split(results: Results) -> Iterator[str]:
    plan, spec = results.plan, results.plan.spec.split
    unit = "groups" if "grouped" in results.protocols else "images"
    kinds = {finding.kind for finding in plan.data.findings}
    if spec.leave_one_site_out:
        yield f"Each of the {spec.folds} sites was the test set in turn (leave-one-site-out cross-validation)."
    elif spec.folds:
        yield f"We used {spec.folds}-fold cross-validation over {unit}, stratified by class."
    elif spec.official:
        yield "The publisher's split was used unchanged."
    elif spec.hold_out:
        yield f"The images from {_listed(spec.hold_out)} were held out as the test set."
    elif "published_test" in kinds:
        yield "The publisher's held-out set was the test set, and images that shared a group with it were not used."
    else:
        how_often = "once" if results.has_one_test_set else "anew for each repeat"
        yield f"A test set was drawn at random by {unit}, stratified by class, {how_often}."
    splits = results.splits[results.splits["protocol"] == results.protocols[0]]
    train, val, test = (
        f"{(splits['split'] == part).sum() / results.repeats:,.0f}" for part in ("train", "val", "test")
    )
    yield f"On average, a model had {train} training, {val} validation and {test} test images."
    if (repeats := results.repeats // (spec.folds or 1)) > 1:
        yield f"The experiment was repeated {repeats} times with different seeds."


def _models(results: Results, leader: Cell) -> Iterator[str]:
    from study.config.params import find_method  # It imports PyTorch.

    spec, params = results.plan.spec, leader.params
    metric = metric_title(spec.select)
    if spec.search and (search := read_search(results)) is not None:
        yield (
            f"A search with Optuna tried {len(search):,} settings of {_listed(list(spec.search.space))} on validation "
            "data, and the best were trained again on every repeat."
        )
    subject = "The model"
    if len(results.plan.cells) > 1:
        axes = [f"{name} ({_listed(list(map(shown_value, results.axes[name])), 'or')})" for name in results.varying]
        varied = f", which differed in {_listed(axes)}" if axes else ""
        yield f"We compared {len(results.plan.cells):,} configurations{varied}, and chose by validation {metric}."
        subject = "The chosen model"
    network = ""
    if "backbone" in params:
        weights = shown_value(params.get("weights", "none"))
        start = "from random weights" if weights == "none" else f"from pretrained weights ({weights})"
        network = f" and a {params['backbone']} backbone, starting {start}"
    size = params["image_size"]
    yield f"{subject} used the method {params['method']}{network}, on images of {size}×{size} pixels."
    active = {
        name: f"{name} {shown_value(value)}" if value is not True else name
        for name, value in params.items()
        if name not in _TOLD_ELSEWHERE and value is not None and value != _INACTIVE.get(name)
    }
    if augmentations := [active.pop(name) for name in _AUGMENTATIONS if name in active]:
        yield f"Training images were augmented ({', '.join(augmentations)})."
    yield f"Its other settings were: {', '.join(active.values())}."
    if "epochs" in params and find_method(params["method"]).selects_epoch:
        yield f"Each fit kept the epoch with the best validation {metric_title(by_image(spec.select))}."
    if unfinished := len(results.by_trial) - sum(map(len, results.finished.values())):
        yield f"Of the {len(results.by_trial):,} planned trials, {unfinished:,} did not finish and are left out."


def _evaluation(results: Results) -> Iterator[str]:
    plan, analysis = results.plan, results.plan.spec.analysis
    trials = [trial for by_repeat in results.finished.values() for trial in by_repeat.values()]
    if any(trial.threshold is not None for trial in trials):
        yield f"For each model, a threshold was chosen to reach {analysis.target_text} on its validation set."
    if results.calibration:
        yield (
            "Calibration was measured by the Brier score and the calibration slope and intercept, before and after "
            "temperature scaling on the validation set."
        )
    if 0 < results.cases["patient"].nunique() < results.cases["patient"].count():
        yield f"For scores by patient, a patient's images count as one case: {POOLING[analysis.patient_pooling]}."
    for name, cohort in results.cohorts.items():
        if cohort.majority_trials:
            patients = cohort.cases["patient"]
            images = _images(cohort.data, patients.nunique() if patients.notna().all() else 0)
            yield f"The models were also tested, unchanged, on the external cohort {name}, which had {images}."
    if columns := list(dict.fromkeys(subgroup.name.partition("=")[0] for subgroup in results.subgroups)):
        yield f"Subgroups were formed by {_listed(columns)}; values with under {FEWEST_PATIENTS} patients were pooled."
    if plan.spec.split.folds:
        yield "Test scores are those of the pooled out-of-fold predictions."
    elif results.repeats > 1:
        yield "Test scores are means over the repeats."
    training = (
        " and the variance between training runs" if results.repeats > 1 else ", with the trained model held fixed"
    )
    yield f"The 95% intervals cover the variance over resampled groups (by the infinitesimal jackknife){training}."
    if tests := sum(row.tested for row in results.compared):
        adjusted = f", with Holm's adjustment for {tests:,} comparisons" if tests > 1 else ""
        yield f"Differences from the baseline were tested in pairs, two-sided at the level {ALPHA:g}{adjusted}."


def _software(results: Results) -> Iterator[str]:
    facts = provenance(results)
    names = (name for name in ("medsweep", "torch", "timm") if f"version.{name}" in facts)
    versions = [f"{name} {_listed(facts[f'version.{name}'])}" for name in names]
    if versions:
        yield f"Training used {_listed(versions)}, on {_listed(facts['hardware'])}."


def _listed(items: Sequence[str], word: str = "and") -> str:
    if len(items) > _MOST_LISTED:
        items = [*items[: _MOST_LISTED - 1], f"{len(items) - _MOST_LISTED + 1:,} more"]
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)
