"""Times `study report` on a store of invented trials: python benchmarks/report_scale.py [--trials 10000]

The time is that of a whole fresh process, from reading the records to the last page and PDF.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.analysis.invented import planned, record
from tests.support import cli

REPEATS = 5
BACKBONES = ["resnet12", "resnet18", "resnet34", "resnet44", "resnet50"]
COLUMNS = {"subgroup:sex": "FM", "subgroup:age": [str(age) for age in range(20, 91)]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000, help="a multiple of 50")
    parser.add_argument("--select", nargs="+", default=["accuracy", "auc"], help="a row for each of these metrics")
    arguments = parser.parse_args()
    rates = [1e-5 * 1000 ** (50 * step / arguments.trials) for step in range(arguments.trials // 50)]
    print(
        "| Trials | Comparisons on | Predictions | `study report` | report.html |\n| ---: | --- | ---: | ---: | ---: |"
    )
    for select in arguments.select:
        with tempfile.TemporaryDirectory() as out:
            folder, plan = planned(
                Path(out),
                data={
                    "classes": ("COVID-19", "Normal", "Pneumonia"),
                    "positive": 0,
                    "patients": 750,
                    "columns": COLUMNS,
                },
                grid={"lr": rates, "backbone": BACKBONES, "method": ["classifier", "auxcnn"]},
                baseline={"method": "classifier"},
                repeats=REPEATS,
                select=select,
            )
            record(folder, plan, lambda cell, *_: 2 + 0.5 * (cell.params["method"] == "auxcnn"), epochs=50)
            began = time.perf_counter()
            process = cli("report", folder.name, "--out", out)
            seconds = time.perf_counter() - began
            if process.returncode:
                sys.exit(process.stderr)

            rows = pq.read_metadata(folder.path / "predictions.parquet").num_rows
            size = (folder.path / "report.html").stat().st_size / 1e6
            print(f"| {len(plan.trials):,} | {select} | {rows:,} | {seconds:.1f} s | {size:.1f} MB |", flush=True)


if __name__ == "__main__":
    main()
