"""The process that talks to Ray. `driver_client` starts it and sends it orders. It ends when its parent does."""

import pickle
import shutil
import sys
import threading
import traceback
from pathlib import Path
from queue import Queue
from typing import TYPE_CHECKING, Any

from study.base.interpreter import collect_garbage_rarely
from study.base.processes import die, from_parent, kill_own_tree, to_parent
from study.errors import StudyError
from study.execution.messages import Done, Evaluate, FindPrecision, Order, Refusal, Search, TimeFits, Train
from study.execution.resources import Node
from study.store.output import Output, StudyFolder

if TYPE_CHECKING:
    from study.execution.cluster import Cluster


def main(out: str, name: str, scratch: str, address: str, cpus: str, gpus: str) -> None:
    """Without an `address` it starts a private Ray, with `cpus` and `gpus`."""
    collect_garbage_rarely()
    orders: Queue[bytes] = Queue()
    listener = threading.Thread(target=_listen, args=(Path(scratch), orders), daemon=True)
    listener.start()
    folder = StudyFolder(Output.at(out), name)
    try:
        # Ray is imported only here, since the command's process imports this module too.
        from study.execution.cluster import Cluster
        from study.execution.node_watch import watching_nodes

        cluster = Cluster.connect(folder.output.store, Path(scratch), address, Node(int(cpus), int(gpus)), to_parent)
        while True:
            order = pickle.loads(orders.get())
            cluster.use_plan(order.plan)
            with watching_nodes(cluster, to_parent):
                answer = _carry_out(order, cluster)
            to_parent(Done(answer))
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, StudyError | OSError):  # Tune wraps what a searcher raises.
            cause = cause.__cause__ or cause.__context__
        to_parent(Refusal(str(cause or f"Ray failed ({type(error).__name__}); see {folder.path / 'ray.log'}.")))
        traceback.print_exc()
    listener.join()


def _carry_out(order: Order, cluster: "Cluster") -> Any:
    from study.execution import evaluation_queue, fit_queue, remote_calls

    match order:
        case Train(keys=keys):
            return fit_queue.train_keys(cluster, keys)
        case Evaluate(jobs=jobs):
            return evaluation_queue.run_evaluations(cluster, jobs)
        case TimeFits(keys=keys):
            return remote_calls.time_keys(cluster, keys)
        case FindPrecision():
            return remote_calls.find_precision(cluster)
        case Search(planner=planner):
            from study.execution.search_queue import run_search  # It loads Optuna.

            return run_search(cluster, planner)


def _listen(scratch: Path, orders: "Queue[bytes]") -> None:
    """All that matters is in the store, so at the end Ray's processes are killed outright, which saves seconds."""
    for order in from_parent():
        orders.put(order)
    kill_own_tree()
    shutil.rmtree(scratch, ignore_errors=True)
    die()


if __name__ == "__main__":
    main(*sys.argv[1:])
