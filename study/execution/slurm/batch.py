"""The script of a `--slurm` job. It runs the study, and puts the job back in the queue when its time is nearly up."""

import os
import signal
import subprocess
import sys
import threading
import time

from study.store.entries import Store
from study.store.output import Output

WARNING = signal.SIGUSR1
"""What Slurm is asked to send shortly before it ends the job."""


def main(out: str, *arguments: str) -> int:
    is_warned = threading.Event()
    signal.signal(WARNING, lambda *_: is_warned.set())
    store = Output.at(out).store
    saved_at_start = _saved(store)
    study = subprocess.Popen([sys.executable, "-u", "-m", "study.run", *arguments])
    signal.signal(signal.SIGTERM, lambda *_: study.terminate())
    while study.poll() is None:
        time.sleep(1)
        # A job that is too short to save anything would be queued for ever, so it is left to time out.
        if is_warned.is_set() and _saved(store) != saved_at_start:
            is_warned.clear()
            print("The job's time is nearly up. It goes back in the queue, and on from its checkpoints.")
            subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]], check=False)
    return study.returncode if study.returncode >= 0 else 128 - study.returncode


def _saved(store: Store) -> set[tuple[str, int]]:
    listings = (store.files.listing(kind) for kind in ("records", "checkpoints", "evaluations"))
    return {(info.path, info.mtime_ns) for listing in listings for info in listing.values()}


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
