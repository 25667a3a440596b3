"""The model card. About the data it gives only the counts in `DataSummary`."""

from collections.abc import Iterable

from dashboards.content import Table
from study.analysis.caveats import caveats
from study.analysis.evidence import Score, with_intervals
from study.analysis.matching import protocol_of
from study.analysis.results import Results
from study.analysis.selection import choose
from study.analysis.trials import TrialResult
from study.config.metric_names import THRESHOLD_METRICS
from study.config.value_text import value_text
from study.export.manifest import CODE, Manifest
from study.plan.plan import Cell, Plan
from study.report.formats import markdown
from study.report.formats import markdown_text as _text
from study.report.tables import design, score_text
from trainables.metrics import METRICS


def model_card(manifest: Manifest, results: Results, cell: Cell, trials: list[TrialResult], best: bool) -> str:
    """`best` tells whether validation chose the cell."""
    plan = results.plan
    sections = {
        f"# {_text(plan.name)}: {_text(cell.name)}": _introduction(manifest, plan, cell),
        "## Use": _use(manifest, plan),
        "## Data": _data(plan, trials[0]),
        "## Metrics": _metrics(results, cell, trials, best),
        "## Training": _training(plan, cell, trials),
    }
    return "\n\n".join(block for heading, blocks in sections.items() for block in (heading, *blocks) if block) + "\n"


def _introduction(manifest: Manifest, plan: Plan, cell: Cell) -> Iterable[str]:
    yield from (f"> {_text(caveat)}" for caveat in caveats(plan, [cell]))
    yield _text(plan.spec.description)
    measured = "only on the data below" if plan.cohorts else "on one dataset only"
    yield (
        f"**For research use; this is not a medical device.** It has been measured {measured}, and may do much "
        "worse with other scanners, sites or patients. It gives an answer for any image, even one unlike those below."
    )
    if manifest.code:
        yield f"**This folder has Python code in `{CODE}/`, and loading the model runs that code.** Read it first."


def _use(manifest: Manifest, plan: Plan) -> Iterable[str]:
    yield "```sh\nstudy predict THIS_FOLDER IMAGES --to scores.csv\n```"
    size, kind = manifest.params["image_size"], "grey" if manifest.channels == 1 else "colour"
    answer = "any" if manifest.multilabel else "one"
    yield f"It sees {kind} images at {size}×{size} pixels, and names {answer} of: {_text(', '.join(manifest.classes))}."
    thresholds = [f"{member.threshold:.4g}" for member in manifest.members if member.threshold is not None]
    if thresholds and manifest.positive is not None:
        yield (
            f"With `--at-threshold`, {_text(manifest.classes[manifest.positive])} is called for a score above "
            f"{', '.join(thresholds)}{' (one per member; they vote)' if len(thresholds) > 1 else ''}, which gave "
            f"{plan.spec.analysis.target_text} on validation."
        )
    if manifest.is_calibrated:
        temperatures = ", ".join(f"{member.temperature:.3g}" for member in manifest.members)
        yield (
            f"The `calibrated_` columns are its probabilities after temperature scaling on validation (temperature: "
            f"{temperatures}). They hold only for patients like these, with the classes as common as they are here."
        )


def _data(plan: Plan, first: TrialResult) -> Iterable[str]:
    data = plan.data
    sizes = {part: len(scored.cases) for part, scored in first.scored.items()}
    yield (
        f"{_text(data.name)}: {data.images:,} images in {data.groups:,} groups (a patient, or near-identical images), "
        f"with fingerprint `{data.fingerprint}`. Repeat {first.trial.repeat} held out {sizes['val']:,} for validation "
        f"and {sizes['test']:,} for the test."
    )
    yield _table("Classes", ["class", "images"], ((name, f"{count:,}") for name, count in data.counts.items()))
    if data.findings:
        yield _table("Audit", ["severity", "finding"], ((f.severity, f.message) for f in data.findings), labels=2)
    else:
        yield "The audit found nothing to report."


def _metrics(results: Results, cell: Cell, trials: list[TrialResult], best: bool) -> Iterable[str]:
    plan = results.plan
    evidence, members = results.evidence, {trial.trial.repeat: trial for trial in trials}
    val, test = (with_intervals(evidence.of_trials(members, part)) for part in ("val", "test"))
    is_folded = bool(plan.spec.split.folds) and len(trials) > 1
    heading = "cross-validated" if is_folded else "test"
    columns = {"validation": val, heading: test}
    if (repeats := len(results.finished[cell.id])) > len(trials):
        columns[f"test, the cell's {repeats} repeats"] = evidence.scores(cell)
    columns["majority class"] = evidence.majority_scores(protocol_of(cell))
    for name, cohort in results.cohorts.items():
        if scores := cohort.scores(cell):
            columns[f"external: {name}, the cell's mean"] = scores
    if is_folded:
        yield (
            f"This is an ensemble of the models of {len(trials)} folds, so it has learnt from all the data and has no "
            f"test score of its own. The scores are cross-validated, over {design(results)}: each image was scored by "
            "a member that had not seen it. Their 95% intervals cover the sampling of patients and of training."
        )
    elif len(trials) > 1:
        yield (
            f"Means of the {len(trials)} members, with 95% intervals. The ensemble itself has no test score: one "
            "member's test images may be another's training images."
        )
    else:
        yield "This model's own 95% intervals cover the sampling of patients."
    names = [name for name in dict.fromkeys((*METRICS, *THRESHOLD_METRICS, plan.spec.select)) if name in test]
    rows = ([name, *(score_text(scores.get(name, Score())) for scores in columns.values())] for name in names)
    yield _table("Overall", ["metric", *columns], rows)
    kinds = ["precision", "sensitivity", "specificity", "auc"]
    rows = ([name, *(score_text(test[f"{kind}_{name}"]) for kind in kinds)] for name in plan.data.classes)
    yield _table(f"By class, {heading if is_folded else 'on the test set'}", ["class", *kinds], rows)
    if not best:
        yield "The cell was named at export, not chosen on validation."
    elif len(plan.cells) > 1:
        select, choice = _text(plan.spec.select), choose(results, protocol_of(cell))
        yield f"The cell was chosen by its mean validation {select}; the study has {len(plan.cells)} cells."
        if choice and choice.within_repeats and len(choice.trials) > 1:
            fair = with_intervals(evidence.of_trials(choice.trials))[plan.spec.select]
            yield (
                "One repeat's validation images are another's test images, so the test scores above may be a little "
                f"high. Choosing within each repeat gives a test {select} of {score_text(fair)}."
            )


def _training(plan: Plan, cell: Cell, trials: list[TrialResult]) -> Iterable[str]:
    yield _table(
        "Parameters", ["parameter", "value"], ((name, value_text(value)) for name, value in cell.params.items())
    )
    records = [trial.record for trial in trials if trial.record]
    rows = (
        (result.trial.id, result.trial.repeat, plan.fits[result.trial.fit].seed, record.epoch)
        for result, record in zip(trials, records, strict=True)
    )
    yield _table("Members", ["trial", "repeat", "seed", "kept epoch"], rows)
    provenance = records[0].provenance
    versions = (f"{key.removeprefix('version.')} {value}" for key, value in provenance.items() if "version." in key)
    yield _text(f"Trained on {provenance['hardware']}, with {', '.join(versions)}.")


def _table(title: str, heads: list[str], rows: Iterable[Iterable[object]], labels: int = 1) -> str:
    return markdown(Table("card", title, heads, [list(map(str, row)) for row in rows], labels)).rstrip()
