"""Tables as people read them."""

from collections.abc import Iterable

import pandas as pd

from study.analysis.results import Results


def readable_summary(results: Results, metrics: Iterable[str]) -> pd.DataFrame:
    """All text: the axes, n, the weight count, and mean ± s.d. of each test metric."""
    summary = results.summary
    table = summary[[*results.plan.spec.grid, "n"]].astype(str)
    table["weights"] = [f"{count / 1e6:.1f} M" if pd.notna(count) else "" for count in summary["parameters"]]
    for metric in metrics:
        pairs = zip(summary[f"test_{metric}_mean"], summary[f"test_{metric}_sd"], strict=True)
        table[metric] = [" ± ".join(f"{x:.3f}" for x in pair if pd.notna(x)) for pair in pairs]
    return table
