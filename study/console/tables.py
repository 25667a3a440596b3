"""A study's results on the console."""

from rich import box
from rich.console import Console
from rich.table import Table

from study.analysis.results import Results
from study.analysis.tables import readable_summary


def show_results(console: Console, results: Results) -> None:
    readable = readable_summary(results, metrics=(results.plan.spec.select, "f1", "auc"))
    title = "Test scores, mean ± s.d." + (" (SYNTHETIC data)" if results.plan.synthetic else "")
    table = Table(*readable.columns, title=title, box=box.SIMPLE_HEAD)
    for row in readable.itertuples(index=False):
        table.add_row(*row)
    console.print(table)
    for trial in results.by_trial.values():
        if trial.status == "failed":
            console.print(f"FAILED {results.plan.trial_name(trial.trial)}: {trial.facts['error']}", soft_wrap=True)
