"""Stand-ins that let the real runner train in the test's own process, and be killed there."""

import contextlib
from pathlib import Path

import pytest

from study.execution.messages import Search
from study.search.cell_search import cell_searches
from study.search.proposer import Proposer
from study.store.filesystem import Files
from study.worker.train import train_fits
from tests.execution.harness import write_probe_study


class LocalDriver:
    """Trains one fit each time that it is asked whether it is busy."""

    hardware = None

    def __init__(self, store):
        self._store, self._work = store, iter(())

    @classmethod
    def start(cls, folder, *_):
        return contextlib.nullcontext(cls(folder.output.store))

    def submit(self, order):
        self._work = self._search(order.planner) if isinstance(order, Search) else self._train(order)

    def busy(self):
        return next(self._work, False)

    def _train(self, order):
        train_fits(self._store, [order.plan.fits[key] for key in order.keys], "cpu", 1)
        yield False

    def _search(self, planner):
        proposer = Proposer(planner, cell_searches(planner))
        for proposal in iter(proposer.ask, None):
            train_fits(self._store, [proposal.fit], "cpu", 1)
            proposer.tell(proposal)
            yield True
        proposer.conclude()


def no_mirror(*_, **__):
    return contextlib.nullcontext()


def no_figures(chart, formats):
    return dict.fromkeys(formats, b"<svg/>")


def write_small_study(file, images, **keys):
    file.parent.mkdir(parents=True, exist_ok=True)
    return write_probe_study(file, images, {"epochs": 1, "precision": "fp32"}, **{"repeats": 1, **keys})


def contents(folder):
    """Every visible file under `folder`, by name."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_after(changes):
    """Lets the block make this many changes to files. After that it can make none, not even to tidy up."""
    left = [changes]

    def mortal(change):
        def attempt(*arguments, **options):
            left[0] -= 1
            if left[0] < 0:
                raise Killed
            return change(*arguments, **options)

        return attempt

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        for owner, names in [(Path, ["replace", "rename", "unlink"]), (Files, ["write", "delete"])]:
            for name in names:
                patch.setattr(owner, name, mortal(getattr(owner, name)))
        yield
