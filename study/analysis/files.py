"""Writes a study's result files."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from study.analysis.results import Results
from study.analysis.tables import readable_summary
from study.atomic import replacing, write_text
from study.folder import StudyFolder

if TYPE_CHECKING:
    from study.data.dataset import Dataset
    from study.data.splits import Split


def write_inputs(folder: StudyFolder, dataset: "Dataset", splits: Mapping[tuple[str, int], "Split"]) -> None:
    """The images, and which side each is on for each protocol and repeat."""
    _write_parquet(folder.path / "images.parquet", dataset.images)
    parts = [
        dataset.images.iloc[rows][["image", "group", "label"]].assign(repeat=repeat, split=part, protocol=protocol)
        for (protocol, repeat), split in splits.items()
        for part, rows in vars(split).items()
    ]
    columns = ["repeat", "image", "group", "label", "split", "protocol"]
    _write_parquet(folder.path / "splits.parquet", pd.concat(parts)[columns])


def write_results(folder: StudyFolder, results: Results) -> None:
    write_trials(folder, results)
    _write_parquet(folder.path / "predictions.parquet", results.predictions)
    _write_parquet(folder.path / "summary.parquet", results.summary)
    write_text(folder.path / "summary.csv", results.summary.to_csv(index=False))
    readable = readable_summary(results, results.plan.spec.analysis.metrics)
    note = "Synthetic data.\n\n" if results.plan.synthetic else ""
    rows = [list(readable.columns), ["---"] * readable.shape[1], *readable.to_numpy().tolist()]
    write_text(folder.path / "summary.md", note + "".join(f"| {' | '.join(row)} |\n" for row in rows))
    write_text(folder.path / "summary.tex", note + readable.to_latex(index=False, escape=True))


def write_trials(folder: StudyFolder, results: Results) -> None:
    _write_parquet(folder.path / "trials.parquet", results.trials)


def _write_parquet(path: Path, frame: pd.DataFrame) -> None:
    with replacing(path) as temporary:
        frame.to_parquet(temporary, index=False)
