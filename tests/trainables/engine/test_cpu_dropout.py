import pytest
import torch
from torch import nn

from trainables.engine.cpu_dropout import use_quick_dropout


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_values_drop_independently_and_the_mean_stays(share, memory_format):
    torch.manual_seed(0)
    use_quick_dropout(layer := nn.Dropout(share))
    assert type(layer) is not nn.Dropout
    values = torch.ones(33, 7, 31, 31).contiguous(memory_format=memory_format).requires_grad_()
    output = layer(values)
    assert output.unique().tolist() == pytest.approx([0, 1 / (1 - share)], rel=1e-3)
    dropped = output == 0
    assert dropped.float().mean() == pytest.approx(share, abs=0.005)
    for axis in range(4):
        assert (dropped & dropped.roll(1, axis)).float().mean() == pytest.approx(share**2, abs=0.005)
    assert torch.equal(torch.autograd.grad(output.sum(), values)[0], output)
    assert layer.eval()(values) is values
