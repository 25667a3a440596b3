"""The process that talks to Ray. `launch` starts it and sends it jobs; it ends when that process does."""

import pkgutil
import queue
import shutil
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

from study.children import die, from_parent, kill_own_tree, to_parent
from study.collector import collect_rarely
from study.errors import StudyError
from study.folder import Output, StudyFolder


def drive(folder: StudyFolder, scratch: Path, address: str, jobs: "queue.Queue[dict[str, Any]]") -> None:
    from study.execution.cluster import Cluster, join_cluster, start_private_ray
    from study.execution.nodes import check_shared
    from study.plan import Plan

    if address:
        nodes = join_cluster(address, scratch / "code", lambda text: to_parent(resources=text))
    else:
        nodes = start_private_ray(scratch)
    cluster = Cluster(folder.output.store, nodes, scratch, to_parent)
    while True:
        job = jobs.get()
        cluster.plan_for(Plan.model_validate_json(job["plan"]))
        if address and (fit := next(iter(cluster.plan.fits.values()), None)):
            check_shared(cluster.store, fit.split)
        to_parent(done=pkgutil.resolve_name(job["function"])(folder, cluster, **job["arguments"]))


def _listen(scratch: Path, jobs: "queue.Queue[dict[str, Any]]") -> None:
    """All that matters is in the store, so at the end Ray's processes are killed outright, which saves seconds."""
    for job in from_parent():
        jobs.put(job)
    kill_own_tree()
    shutil.rmtree(scratch, ignore_errors=True)
    die()


def main(out: str, name: str, scratch: str, address: str) -> None:
    collect_rarely()
    jobs: queue.Queue[dict[str, Any]] = queue.Queue()
    listener = threading.Thread(target=_listen, args=(Path(scratch), jobs), daemon=True)
    listener.start()
    folder = StudyFolder(Output.at(out), name)
    try:
        drive(folder, Path(scratch), address, jobs)
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, StudyError | OSError):  # Tune wraps what a searcher raises.
            cause = cause.__cause__ or cause.__context__
        to_parent(refusal=str(cause or f"Ray failed ({type(error).__name__}); see {folder.path / 'ray.log'}."))
        traceback.print_exc()
    listener.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
