"""The model card. Of the data it tells only what `DataSummary` has: counts."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from study.analysis.metrics import METRICS
from study.analysis.results import Results
from study.analysis.trials import TrialResult
from study.export.manifest import CODE, Manifest
from study.plan import Cell, Plan
from study.schema import show_value


def model_card(manifest: Manifest, results: Results, cell: Cell, trials: list[TrialResult], best: bool) -> str:
    """`best` tells whether validation chose the cell."""
    plan = results.plan
    sections = {
        f"# {_text(plan.name)}: {_text(cell.name)}": _introduction(manifest, plan),
        "## Use": _use(manifest, plan),
        "## Data": _data(plan, trials[0]),
        "## Metrics": _metrics(results, cell, trials, best),
        "## Training": _training(plan, cell, trials),
    }
    return "\n\n".join(block for heading, blocks in sections.items() for block in (heading, *blocks) if block) + "\n"


def _introduction(manifest: Manifest, plan: Plan) -> Iterable[str]:
    if plan.synthetic:
        yield "**Trained on SYNTHETIC images. It knows nothing of real ones.**"
    yield _text(plan.spec.description)
    yield (
        "**For research use; this is not a medical device.** It has been measured on one dataset only, and may do much "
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
            f"{', '.join(thresholds)}{' (a member each; they vote)' if len(thresholds) > 1 else ''}, which gave a "
            f"specificity of at least {plan.spec.analysis.specificity:g} on validation."
        )


def _data(plan: Plan, first: TrialResult) -> Iterable[str]:
    data, sizes = plan.data, {part: len(scored.rows) for part, scored in first.scored.items()}
    yield (
        f"{_text(data.name)}: {data.images:,} images in {data.groups:,} groups (a patient, or near-identical images), "
        f"with fingerprint `{data.fingerprint}`. Repeat {first.trial.repeat} held out {sizes['val']:,} for validation "
        f"and {sizes['test']:,} for the test."
    )
    yield _table(["class", "images"], ((name, f"{count:,}") for name, count in data.counts.items()))
    if data.findings:
        yield _table(["audit finding", "severity", "count"], ((f.message, f.severity, f.count) for f in data.findings))
    else:
        yield "The audit found nothing to report."


def _metrics(results: Results, cell: Cell, trials: list[TrialResult], best: bool) -> Iterable[str]:
    plan = results.plan
    every = [r for r in results.by_trial.values() if r.trial.cell == cell.id and r.status == "finished"]
    own, whole = (pd.DataFrame([trial.metrics for trial in group]) for group in (trials, every))
    columns = {"validation": (own, "val"), "test": (own, "test")}
    if len(every) > len(trials):
        columns[f"test, the cell's {len(every)} repeats"] = (whole, "test")
    names = [name for name in (*METRICS, "threshold_sensitivity", "threshold_specificity") if f"test_{name}" in own]
    if len(trials) > 1:
        yield (
            f"Mean ± s.d. over the {len(trials)} members. The ensemble itself has no test score: one member's test "
            "images may be another's training images."
        )
    rows = ([name, *(_figure(frame, f"{part}_{name}") for frame, part in columns.values())] for name in names)
    yield _table(["metric", *columns], rows)
    kinds = ["precision", "sensitivity", "specificity", "auc"]
    rows = ([name, *(_figure(own, f"test_{kind}_{name}") for kind in kinds)] for name in plan.data.classes)
    yield _table(["test, by class", *kinds], rows)
    if not best:
        yield "The cell was named at export, not chosen on validation."
    elif len(plan.cells) > 1:
        yield (
            f"Of {len(plan.cells)} cells, this one had the best mean validation {_text(plan.spec.select)}. "
            "One repeat's validation images can be another's test images, so these test scores may be a little high; "
            "the study's report gives the score of choosing within each repeat."
        )


def _training(plan: Plan, cell: Cell, trials: list[TrialResult]) -> Iterable[str]:
    yield _table(["parameter", "value"], ((name, show_value(value)) for name, value in cell.params.items()))
    rows = ((t.trial.id, t.trial.repeat, plan.fits[t.trial.fit].seed, t.facts["epoch"]) for t in trials)
    yield _table(["trial", "repeat", "seed", "kept epoch"], rows)
    provenance = trials[0].facts["provenance"]
    versions = (f"{key.removeprefix('version.')} {value}" for key, value in provenance.items() if "version." in key)
    yield _text(f"Trained on {provenance['hardware']}, with {', '.join(versions)}.")


def _figure(frame: pd.DataFrame, column: str) -> str:
    values = frame.get(column, pd.Series(dtype=float))
    return " ± ".join(f"{value:.3f}" for value in (values.mean(), values.std()) if pd.notna(value))


def _table(heads: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(_text, row))} |" for row in (heads, ["---"] * len(heads), *rows))


def _text(value: object) -> str:
    """Users' words stay words, and never become Markdown or HTML."""
    return re.sub(r"([\\`*\[\]<>|#&~]|\b_|_\b)", r"\\\1", " ".join(str(value).split()))
