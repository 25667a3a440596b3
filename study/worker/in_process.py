"""Gets a fit done in the calling process, without Ray."""

from filelock import FileLock

from study.plan.planned import PlannedStudy
from study.worker.train import OnRound, train_fits


def ensure_fit(planned: PlannedStudy, key: str, device: str, threads: int, on_round: OnRound | None = None) -> bool:
    """Train the fit, after any pretraining that it awaits, unless the store has it. Returns whether it was trained.

    Processes that need the same fit wait for one of them to train it. A failure is recorded in the store.
    """
    fit, output = planned.plan.fits[key], planned.folder.output
    with FileLock(output.fit_locks / key):
        if output.store.record(key):
            return False
        if fit.start and fit.awaits:
            ensure_fit(planned, fit.start, device, threads)
            if failure := output.store.progress(fit.start):
                output.store.update_progress(key, error=f"its pretraining failed: {failure.error}")
                return True
        planned.make_ready([key])
        train_fits(output.store, [fit], device, threads, on_round)
    return True
