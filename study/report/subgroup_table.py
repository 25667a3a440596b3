"""The leader's scores by subgroup."""

from dashboards.content import Table
from study.analysis.caveats import caveats
from study.analysis.evidence import Score
from study.analysis.results import Results
from study.analysis.selection import best_cell
from study.analysis.subgroup_scores import TOO_SMALL
from study.data.subgroups import FEWEST_PATIENTS, RARE
from study.report.tables import UNDEFINED, averaging_note, defined_text, metric_title


def subgroup_table(results: Results) -> Table | None:
    plan, leader = results.plan, best_cell(results)
    found = [subgroup for subgroup in results.subgroups if subgroup.scored.cell is leader]
    if not found or leader is None:
        return None
    metrics = list(dict.fromkeys([plan.spec.select, "sensitivity", "specificity", "auc"]))
    counted = [] if plan.data.positive is None else [plan.data.positive]
    rows = []
    for subgroup in found:
        scores = subgroup.scores()
        texts = [defined_text(scores.get(metric, Score())) for metric in metrics]
        texts[:0] = (f"{subgroup.images_of(label):,}" for label in counted)
        if subgroup.is_too_small:
            texts = [*[""] * (len(texts) - 1), TOO_SMALL]
        rows.append([subgroup.scored.cohort, subgroup.name, *(f"{size:,}" for size in subgroup.sizes), *texts])
    notes = [averaging_note(results), "Subgroups are described, and no difference between them is tested."]
    if any(subgroup.name.endswith(f"={RARE}") for subgroup in found):
        notes.append(f"Values with under {FEWEST_PATIENTS} patients are pooled as {RARE}.")
    if any(UNDEFINED in row[4:] for row in rows):
        notes.append("A score is undefined where the subgroup lacks a class, or a prediction of it, in some trial.")
    cohorts = [name for name in plan.cohorts if any(row[0] == name for row in rows)]
    first = 0 if cohorts else 1
    header = ["cohort", "subgroup", "images", "patients", *(f"{plan.data.classes[label]} images" for label in counted)]
    header += map(metric_title, metrics)
    return Table(
        name="subgroups",
        title=f"Scores of {leader.name} by subgroup, with 95% intervals",
        header=header[first:],
        rows=[row[first:] for row in rows],
        labels=2 - first,
        caveats=caveats(plan, [leader], cohorts),
        notes=notes,
    )
