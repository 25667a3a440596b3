"""A study's results on the console."""

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from dashboards.content import Table
from study.analysis.caveats import caveats
from study.analysis.results import Results
from study.report.answer import answer
from study.report.tables import comparisons_table, external_table, failures_table, summary_table

_MOST_ROWS = 60
_WIDE = 110


def show_results(console: Console, results: Results) -> None:
    """The scores, the comparisons, what failed, and the answer."""
    plan = results.plan
    metrics = list(dict.fromkeys([plan.spec.select, *(["f1"] if console.width >= _WIDE else []), "auc"]))
    tables = summary_table(results, metrics), comparisons_table(results, brief=True), external_table(results, metrics)
    for table in tables:
        if table and table.rows:
            console.print(_drawn(table))
    failures = failures_table(results)
    for name, cause in failures.rows[:_MOST_ROWS] if failures else ():
        console.print(Text(f"FAILED {name}: {cause}", "red"), soft_wrap=True)
    for caveat in caveats(plan, plan.cells.values()):
        console.print(Text(caveat, "yellow"), soft_wrap=True)
    for index, sentence in enumerate(answer(results)):
        console.print(Text(sentence, "" if index else "bold"), soft_wrap=True)


def _drawn(table: Table) -> rich.table.Table:
    """A long table keeps its marked rows first."""
    marked = set(table.marked)
    shown = sorted(sorted(range(len(table.rows)), key=lambda row: row not in marked)[:_MOST_ROWS])
    rest = len(table.rows) - len(shown)
    drawn = rich.table.Table(
        title=Text(table.title),
        title_justify="left",
        caption=Text(f"{rest:,} more rows are in {table.name}.md") if rest else None,
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        pad_edge=False,
    )
    for column, heading in enumerate(table.header):
        drawn.add_column(Text(heading), justify="left" if column < table.labels else "right", overflow="fold")
    for row in shown:
        drawn.add_row(*map(Text, table.rows[row]), style="bold" if row in marked else "")
    return drawn
