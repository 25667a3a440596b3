import os

import numpy as np
import pytest
import torch.distributed as dist
import torch.multiprocessing as multiprocessing

from tests.execution.probe import Probe, ProbeConfig
from tests.trainables.toy import toy_job
from trainables.engine.loop import Run
from trainables.engine.parallel import ParallelRun, check_parallel
from trainables.engine.runtime import Runtime

PROBE = "tests.execution.probe:Probe"


def train(kind, batch_size, dropout, stop_at=None, state=None):
    """Batches of 5 split unevenly, and batches of 47 leave a last one that is too small to share."""
    run = kind(toy_job(PROBE, image_size=16, epochs=3, batch_size=batch_size, dropout=dropout), Runtime())
    if state:
        run.restore(*state)
    for _ in run.steps():
        if run.position.step == stop_at:
            return run.state()
    return run.finish().outputs["test"], [row["loss_class"] for row in run.position.history]


def compare(rank, meeting):
    dist.init_process_group("gloo", f"file://{meeting}", world_size=2, rank=rank)
    for batch_size in (5, 47):
        for found, expected in zip(train(ParallelRun, batch_size, 0), train(Run, batch_size, 0), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-5)
    states = [train(ParallelRun, 5, 0.3, stop_at=13)]
    dist.broadcast_object_list(states)
    np.testing.assert_array_equal(train(ParallelRun, 5, 0.3, state=states[0])[0], train(ParallelRun, 5, 0.3)[0])
    dist.barrier()
    os._exit(0)  # gloo's threads can abort an interpreter that is shutting down.


def test_two_workers_learn_what_one_does_and_resume_from_one_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    multiprocessing.spawn(compare, (tmp_path / "meeting",), nprocs=2)


def test_a_method_whose_shards_would_not_add_up_is_refused():
    method = Probe(ProbeConfig(batch_size=2), toy_job(PROBE, image_size=8).task)
    with pytest.raises(ValueError, match="at least workers"):
        check_parallel(method, 3)
    method.add_optimizer(method.head)
    with pytest.raises(ValueError, match="one optimiser, not 2"):
        check_parallel(method, 2)
