"""`study predict` on the console. Standard output is left to the table when that has no file."""

import json
import math
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from study.export.predictions import Predictions
from trainables.metrics import METRICS

_MOST_LISTED = 10


def show_outcome(predictions: Predictions, to: Path | None, as_json: bool) -> None:
    console = Console(stderr=to is None or as_json, markup=False, highlight=False, soft_wrap=True)
    console.print(f"Scored {len(predictions.rows):,} images" + (f"; the table is in {to}." if to else "."))
    if predictions.manifest.synthetic:
        console.print("The model was trained on SYNTHETIC images: its scores say nothing of real ones.")
    if skipped := predictions.skipped:
        console.print(f"{len(skipped):,} could not be read, and are not in the table:")
        for cause in list(skipped.values())[:_MOST_LISTED]:
            console.print(f"  {cause}")
    if left_out := predictions.left_out:
        kinds = ", ".join(f"{kind}: {count:,}" for kind, count in left_out.items())
        total = sum(left_out.values())
        console.print(f"Files that were left out: {total:,} ({kinds}). To score one, give its own path.")
    for remark in predictions.remarks:
        console.print(remark)
    if unknown := predictions.unknown_labels:
        labels, classes = ", ".join(list(unknown)[:_MOST_LISTED]), ", ".join(predictions.manifest.classes)
        console.print(f"No metrics for {sum(unknown.values()):,} images labelled {labels}: the model knows {classes}.")
    if as_json:
        counts = {"images": len(predictions.rows), "labelled": int(predictions.labelled.sum()), "skipped": skipped}
        counts["left_out"] = left_out
        metrics = {name: None if math.isnan(value) else value for name, value in predictions.metrics.items()}
        print(json.dumps({**counts, "metrics": metrics, "synthetic": predictions.manifest.synthetic}))
    elif predictions.metrics:
        _show_metrics(console, predictions)


def _show_metrics(console: Console, predictions: Predictions) -> None:
    table = Table("metric", f"on {predictions.labelled.sum():,} labelled images", box=box.SIMPLE_HEAD)
    for name in METRICS:
        value = predictions.metrics[name]
        table.add_row(name, "" if math.isnan(value) else f"{value:.3f}")
    console.print(table)
    console.print("This is external validation only if none of these patients were in the study's data.")
