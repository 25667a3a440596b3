"""Runs and times each paper's demo as a new user would: python benchmarks/demos.py [STUDY ...]

Each is a whole `study run --demo` in an empty folder, so it draws its phantoms and starts Ray and MLflow. "Best
cell" is the highest mean test accuracy, and shows only that the demo learns. Exits with 1 if a demo fails or
takes over three minutes.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from study.config.catalog import shipped_studies
from study.config.study_file import read_spec

LIMIT_SECONDS = 180


def run_demo(name: str) -> bool:
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        command = [sys.executable, "-m", "study", "run", name, "--demo", "--out", out]
        process = subprocess.run(command, capture_output=True, text=True)
        seconds = time.perf_counter() - began
        if process.returncode:
            print(f"| {name} | failed | | {seconds:.0f} | |", flush=True)
            print(process.stdout[-2000:] + process.stderr[-2000:], file=sys.stderr)
            return False
        trials = pd.read_parquet(Path(out, f"{name}-demo", "trials.parquet"))
    cells = trials.groupby("cell")["test_accuracy"].mean()
    print(f"| {name} | {len(cells)} | {len(trials)} | {seconds:.0f} | {cells.max():.2f} |", flush=True)
    return seconds < LIMIT_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help="by default, every shipped study that cites a paper")
    names = parser.parse_args().studies or [name for name, file in shipped_studies().items() if read_spec(file).paper]
    print("| Demo | Cells | Trials | Seconds | Best cell |\n" + "|---" * 5 + "|")
    passed = [run_demo(name) for name in names]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
