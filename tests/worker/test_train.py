import pytest

from study import Study
from study.worker.memory import MemoryBudget
from study.worker.train import Worker, train_fits
from tests.execution.harness import write_probe_study
from trainables.engine.lanes import run_in_lanes


def test_a_fault_of_the_process_is_raised_and_a_fault_of_the_fit_is_recorded(images, tmp_path, monkeypatch):
    file = write_probe_study(tmp_path / "s.yaml", images, {"epochs": 1}, repeats=1, grid={"fails": [True, False]})
    planned = Study.load(file, out=tmp_path / "runs").prepare()
    store, (bad, good) = planned.folder.output.store, planned.plan.fits.values()
    monkeypatch.setenv("PROBE", str(tmp_path))
    (tmp_path / "run-out-of-memory").touch()
    with pytest.raises(RuntimeError, match="out of memory"):
        train_fits(store, [bad, good], "cpu", 1)
    assert store.progress(bad.key).error == "ValueError: this cell was told to fail"
    assert (store.progress(good.key).error, store.progress(good.key).out_of_memory) == (None, True)


@pytest.mark.parametrize(("limit", "most"), [(1, 1), (3.2, 2), (100, 4)])
def test_no_more_fits_run_at_once_than_their_measured_memory_allows(images, tmp_path, limit, most):
    file = write_probe_study(tmp_path / "s.yaml", images, {"epochs": 4}, repeats=4)
    planned, running = Study.load(file, out=tmp_path / "runs").prepare(), []
    readings = iter([0, 1] * 4)  # Each fit takes one byte, and is allowed half as much again.
    memory = MemoryBudget(limit, lambda: next(readings))
    worker = Worker(planned.folder.output.store, "cpu", 1, lambda _: running.append(len(memory.fits)), memory)
    run_in_lanes(map(worker.attempt, planned.plan.fits.values()), "cpu", 4)
    assert max(running) == most and len(worker.store.keys("records")) == 4
