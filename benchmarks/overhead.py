"""What the platform costs a trial, and whether its memory grows with their number.

    python -m benchmarks.overhead [--trials 2000]

The whole command is timed, from its start to its tables and a complete MLflow mirror, on fits of one step.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from study.store.output import Output
from tests.support import study_command, write_class_folders, write_study

_REPEATS = 5
_PROCESSES = {"command": " study run ", "Tune driver": "study.execution.driver", "MLflow mirror": "study.tracking"}
_MARKS = (0.1, 0.5, 0.9)


def megabytes(pid: int) -> dict[str, float]:
    found, parent = {}, psutil.Process(pid)
    for process in (parent, *parent.children()):
        with contextlib.suppress(psutil.Error):
            line, size = " ".join(process.cmdline()), process.memory_info().rss / 1e6
            found |= {name: size for name, sign in _PROCESSES.items() if sign in line}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    cells = max(parser.parse_args().trials // _REPEATS, 1)
    trials = cells * _REPEATS
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        params = {"method": "tests.execution.probe:Probe", "image_size": 8, "epochs": 1, "batch_size": 32}
        grid = {"lr": [(number + 1) * 1e-5 for number in range(cells)]}
        file = write_study(home / "tiny.yaml", write_class_folders(home / "data"), params, grid=grid, repeats=_REPEATS)
        store, memory, trained = Output.at(home / "runs").store, {}, None
        began = time.monotonic()
        run = subprocess.Popen(study_command("run", file, "--out", home / "runs"), stdout=subprocess.DEVNULL)
        while run.poll() is None:
            done = len(store.keys("records")) / trials
            memory |= {mark: megabytes(run.pid) for mark in _MARKS if done >= mark and mark not in memory}
            trained = trained or (time.monotonic() - began if done == 1 else None)
            time.sleep(0.25)
        seconds = time.monotonic() - began
        if run.returncode or len(Output.at(home / "runs").existing("tiny").mlflow_runs()) != trials:
            sys.exit("The study or its mirror is incomplete.")
    print(f"{trials} trials on {psutil.cpu_count()} cores: trained in {trained:.0f} s, done in {seconds:.0f} s")
    print(f"{seconds / trials:.3f} s a trial, its training included\n")
    print(f"{'MB, with this share done':26}" + "".join(f"{mark:>8.0%}" for mark in _MARKS))
    for process in _PROCESSES:
        print(f"{process:26}" + "".join(f"{memory[mark].get(process, float('nan')):8.0f}" for mark in _MARKS))


if __name__ == "__main__":
    main()
