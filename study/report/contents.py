"""Gathers what the report says."""

from dashboards.content import Overview, Report, Table
from study.analysis.caveats import caveats
from study.analysis.results import Results
from study.config.value_text import value_text
from study.report.answer import answer
from study.report.calibration_table import calibration_table
from study.report.charts.all_charts import all_charts
from study.report.flow_table import flow_table
from study.report.methods import methods, provenance
from study.report.subgroup_table import subgroup_table
from study.report.tables import all_tables, design, failures_table


def build_report(results: Results) -> Report:
    plan, data = results.plan, results.plan.data
    overview = Overview(
        name=plan.name,
        description=plan.spec.description,
        answer=answer(results),
        caveats=caveats(plan, plan.cells.values()),
        trials=len(plan.trials),
        finished=sum(map(len, results.finished.values())),
    )
    further = subgroup_table(results), calibration_table(results), flow_table(results), failures_table(results)
    tables: list[Table] = [*all_tables(results), *filter(None, further)]
    classes = ", ".join(f"{name} {count:,}" for name, count in data.counts.items())
    return Report(
        overview,
        tables,
        all_charts(results),
        data=f"{data.name}: {data.images:,} images in {data.groups:,} groups ({classes}).",
        findings=[(finding.severity, finding.message) for finding in data.findings],
        details=_details(results),
        methods=methods(results),
    )


def _details(results: Results) -> dict[str, str]:
    """How the study was run."""
    plan = results.plan
    details = {}
    for protocol, splits in results.splits.groupby("protocol"):
        sizes = splits["split"].value_counts() / splits["repeat"].nunique()
        parts = ", ".join(f"{sizes.get(part, 0):,.0f} {part}" for part in ("train", "val", "test"))
        details[f"Split ({protocol})"] = f"{parts} images on average; {design(results)}"
    details["Chosen on"] = f"validation {plan.spec.select}"

    values: dict[str, set[str]] = {}
    for cell in plan.cells.values():
        for name, value in cell.params.items():
            # A weights file is shown by its name, since its folder may be private.
            values.setdefault(name, set()).add(value_text(value).rpartition("/")[2])
    details["Fixed parameters"] = ", ".join(f"{name}={min(seen)}" for name, seen in values.items() if len(seen) == 1)

    origins = provenance(results)
    versions = (f"{n.removeprefix('version.')} {', '.join(v)}" for n, v in origins.items() if "version." in n)
    details |= {"Hardware": "; ".join(origins.get("hardware", ())), "Versions": "; ".join(versions)}
    details |= {"Seed": str(plan.spec.seed), "Data fingerprint": plan.data.fingerprint}
    return {name: text for name, text in details.items() if text}
