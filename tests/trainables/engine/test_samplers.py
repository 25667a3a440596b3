import numpy as np
import pytest

from trainables import Task, Training
from trainables.engine.samplers import batches_per_epoch, check_sampler, draw_epoch

TASK = Task(("a", "b", "rare"), channels=1, positive=2)
LABELS = np.repeat([0, 1, 2], [2000, 1000, 50])


def draw(**params):
    return draw_epoch(Training(**params), TASK, LABELS, np.random.default_rng(0))


def test_natural_shuffles_and_takes_each_image_once():
    order = draw()
    assert sorted(order) == list(range(len(LABELS))) != list(order)


def test_equal_weight_draws_the_classes_equally():
    counts = np.bincount(LABELS[draw(sampler="equal_weight")])
    assert counts.sum() == len(LABELS)
    np.testing.assert_allclose(counts / len(LABELS), 1 / 3, atol=0.03)


@pytest.mark.parametrize(("fraction", "size", "share"), [(0.3, 32, 9), (0.01, 8, 1), (0.29, 100, 29), (0.99, 4, 3)])
def test_every_fixed_fraction_batch_has_its_share(fraction, size, share):
    batches = LABELS[draw(sampler="fixed_fraction", sampler_fraction=fraction, batch_size=size)].reshape(-1, size)
    assert len(batches) == batches_per_epoch(len(LABELS), size)
    assert set((batches == 2).sum(1)) == {share}
    assert (batches == 0).sum() / (batches == 1).sum() == pytest.approx(2, rel=0.15)


def test_a_sampler_that_cannot_work_is_refused():
    with pytest.raises(ValueError, match=r"data\.positive"):
        check_sampler(Training(sampler="fixed_fraction"), Task(("a", "b"), 1))
    with pytest.raises(ValueError, match="multi-label"):
        check_sampler(Training(sampler="equal_weight"), Task(("a", "b"), 1, multilabel=True))
