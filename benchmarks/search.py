"""The training steps that a search needs to reach the full grid's best validation score, over several seeds.

    python -m benchmarks.search DATA [--seeds 8]

Steps are counted, not seconds, so the trials run one after another in this process, with the study's own proposer.
The search gets the grid's ranges, and gives up once it has spent as many steps as the grid.
"""

import argparse
import contextlib
import functools
import math
import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import yaml

from study import Study
from study.analysis.trials import TrialReader
from study.search.cell_search import cell_searches
from study.search.journal import Journal
from study.search.proposer import Proposer
from study.worker.train import train_fits

_PARAMS = {"method": "classifier", "backbone": "resnet12", "weights": "none", "image_size": 28, "batch_size": 32}
_GRID = {"lr": [1e-5, 1e-4, 1e-3, 1e-2], "weight_decay": [1e-6, 1e-4, 1e-2], "rotation": [0, 15, 30]}


class _Stop(BaseException):
    """Passes through the worker, as the exit by which Tune stops a trial does."""


def attempts(study, device):
    """Run a study's search, giving each attempt as it ends."""
    planner, store = study.planner(), study.folder.output.store
    study.folder.path.mkdir(exist_ok=True)
    proposer = Proposer(planner, cell_searches(planner))
    while proposal := proposer.ask():

        def on_round(row, proposal=proposal):
            if proposer.observe(proposal, row):
                raise _Stop

        with contextlib.suppress(_Stop):
            train_fits(store, [proposal.fit], device, 1, on_round)
        proposer.tell(proposal)
        yield Journal.load(study.folder).attempts[-1]
    proposer.conclude()


def compare(seed, data, epochs):
    with tempfile.TemporaryDirectory() as out:

        def load(**keys):
            common = {"data": data, "seed": seed, "repeats": 1, "select": "auc", "params": _PARAMS | {"epochs": epochs}}
            Path(out, "study.yaml").write_text(yaml.safe_dump(common | keys))
            return Study.load(Path(out, "study.yaml"), out=out)

        grid = load(grid=_GRID).prepare()
        store, fits = grid.folder.output.store, list(grid.plan.fits.values())
        train_fits(store, fits, "cpu", 1)
        reader = TrialReader(store, grid.plan)
        best = max(reader.read(trial).metrics.get("val_auc", 0) for trial in grid.plan.trials)
        budget, spent, reached = sum(fit.steps for fit in fits), 0, 0
        space = {name: {"low": values[0], "high": values[-1], "log": values[0] > 0} for name, values in _GRID.items()}
        for attempt in attempts(load(search={"space": space, "trials": 1000}), "cpu"):
            spent += attempt.steps
            if spent > budget:
                break
            if attempt.status == "finished":
                reached = max(reached, attempt.value)
            if reached >= best:
                return seed, best, reached, spent / budget
        return seed, best, reached, math.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=16)
    args = parser.parse_args()
    print("| seed | grid's best AUC | search's best | share of the grid's steps |\n|---|---|---|---|")
    work, shares = functools.partial(compare, data=str(args.data.absolute()), epochs=args.epochs), []
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for seed, best, reached, share in pool.map(work, range(args.seeds)):
            shares.append(share)
            print(f"| {seed} | {best:.4f} | {reached:.4f} | {share:.2f} |", flush=True)
    print(f"Median share: {statistics.median(shares):.2f}")


if __name__ == "__main__":
    main()
