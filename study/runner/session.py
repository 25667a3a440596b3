"""What a run holds while it lasts: the study's lock, the console, and a Ray driver that starts when first needed."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from study.base.atomic import sweep
from study.errors import StudyError
from study.execution.driver_client import RAY_LOG, Driver, find_address, start_driver
from study.execution.messages import Evaluate, FindPrecision, Train
from study.execution.resources import least_cpu_days, this_machine
from study.plan.planned import PlannedStudy
from study.plan.planner import Planner
from study.plan.precision import local_precision, recorded_precision
from study.runner.display import Display
from study.search.cell_search import plan_study
from study.store.filesystem import Unreachable
from study.store.locks import repeating
from study.store.output import StudyFolder
from study.store.result_files import EARLIER, SEARCH_PLAN

_PUBLISH_SECONDS = 0.5


class Session:
    """`address` is a cluster's, or None for a private Ray on this machine. A cluster gets the code of `methods`."""

    def __init__(self, folder: StudyFolder, display: Display, address: str | None) -> None:
        self.display = display
        self.address = address
        self.methods: list[str] = []
        self._folder = folder
        self._driver: Driver | None = None
        self._stack = ExitStack()

    def start_ray(self) -> Driver:
        """The driver, which is started unless it is running."""
        if self._driver is None:
            self._driver = self._stack.enter_context(
                start_driver(self._folder, self.address, self.methods, self.display.say)
            )
        return self._driver

    def stop_ray(self) -> None:
        self._stack.close()
        self._driver = None

    def plan(self, make_planner: Callable[[], Planner]) -> PlannedStudy:
        """In a store with no fit yet, there will be some to train. So a private Ray starts while the data is read."""
        folder = self._folder
        starts_early = self.address is None and not folder.path.exists() and not folder.output.store.keys("records")
        try:
            if starts_early:
                self.start_ray()
            planned = plan_study(make_planner())
        except BaseException:
            self.stop_ray()
            if starts_early and [path.name for path in folder.path.glob("*")] == [RAY_LOG]:
                shutil.rmtree(folder.path)
            raise
        self.methods = planned.plan.spec.all_methods()
        return planned

    def settle_precision(self, planned: PlannedStudy) -> PlannedStudy:
        """On a cluster, a study's first run takes its precision from a worker, and not from the head."""
        if self.address is None or recorded_precision(self._folder):
            return planned
        self.display.say("Waiting for a worker, whose hardware decides the precision.")
        precision = self.start_ray().ask(FindPrecision(planned.plan))
        return planned if precision == planned.plan.precision else plan_study(planned.planner.with_precision(precision))

    def start_training(self, planned: PlannedStudy, keys: list[str]) -> None:
        """Hand these fits to Ray Tune, without waiting for them."""
        if not keys:
            return
        driver = self.start_ray()  # Ray starts up while the fits are made ready.
        self._folder.output.store.forget_damaged(keys)
        planned.make_ready(keys, self.display.say)
        driver.submit(Train(planned.plan, keys))

    def wait_for(self, planned: PlannedStudy, keys: list[str]) -> None:
        """Show the progress of these fits until each has finished or failed."""
        driver = self.start_ray()
        watcher = planned.watcher()
        if self.address is None:
            self._warn_if_slow(planned, keys)
        pause = 2 if self._folder.output.files.is_remote else 0.2 + len(keys) / 5000
        with self.display.following(planned.plan, watcher) as refresh:
            is_busy = True
            while is_busy and not all(watcher.states[key].ended for key in keys):
                time.sleep(pause)
                is_busy = driver.busy()
                with suppress(Unreachable):  # If it lasts, the driver says so.
                    refresh(watcher.poll(), driver.hardware)

    def score_cohorts(self, planned: PlannedStudy) -> None:
        """Have Ray Tune score the external cohorts with each finished fit that has not, and wait for it."""
        store = self._folder.output.store
        if not (jobs := planned.plan.missing_evaluations(store)):
            return
        self.display.say(f"Scoring {', '.join(planned.plan.cohorts)} with {len({job.fit.key for job in jobs})} fits.")
        driver = self.start_ray()
        for key in store.keys("evaluations") & {job.key for job in jobs}:
            store.delete("evaluations", key)
        store.share_pixels({job.pixels for job in jobs})
        driver.ask(Evaluate(planned.plan, jobs))

    def _warn_if_slow(self, planned: PlannedStudy, keys: list[str]) -> None:
        plan, here = planned.plan, this_machine()
        best = local_precision(plan.spec.resources)
        is_native = plan.precision in (None, "fp32", best) or (plan.precision == "fp16" and here.gpus)
        if not is_native:
            self.display.say(
                f"This study trains in {plan.precision}, as its first run did, and this machine has to emulate that "
                f"slowly. --set precision={best} trains all its cells again."
            )
        if not here.gpus and (days := least_cpu_days([plan.fits[key] for key in keys], here.cpus)) >= 1:
            self.display.say(f"On this machine's CPUs, this takes at least {days:,.0f} days. Try --set, or a cluster.")


@contextmanager
def open_session(
    folder: StudyFolder, make_planner: Callable[[], Planner], quiet: bool, address: str | None
) -> Iterator[tuple[Session, PlannedStudy]]:
    """A mistake in the study or its data is reported before the study's lock is waited for."""
    session = Session(folder, Display(folder, quiet), find_address(address))
    waiting = f"Waiting for another run of {folder.name} in this output folder to end."
    with ExitStack() as stack:
        stack.callback(session.stop_ray)
        planned = session.plan(make_planner)
        stack.enter_context(folder.running(lambda: session.display.say(waiting)))
        stack.callback(session.stop_ray)  # Before the lock is given up.
        folder.fetch()
        folder.output.store.sweep()
        sweep(folder.path)
        sweep(folder.path / EARLIER)
        yield session, planned


@contextmanager
def publishing_search(folder: StudyFolder) -> Iterator[None]:
    """During the block, the bucket gets the search's state after each trial, so that another machine can go on."""
    published: list[int] = []

    def publish_changes() -> None:
        changed = [path.stat().st_mtime_ns for name in ("search.json", SEARCH_PLAN) for path in folder.path.glob(name)]
        if changed != published:
            with suppress(StudyError):  # If another machine has taken over, the run's next upload says so.
                folder.publish()
            published[:] = changed

    try:
        with repeating(publish_changes, _PUBLISH_SECONDS):
            yield
    finally:
        with suppress(OSError):
            publish_changes()
