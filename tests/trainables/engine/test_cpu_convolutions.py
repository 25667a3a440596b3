import copy

import pytest
import torch
from torch import nn

from trainables.engine.cpu_convolutions import use_quick_convolutions


@pytest.mark.parametrize(
    ("kernel", "stride", "padding"),
    [(1, 1, 0), (1, 2, 0), (3, 1, 1), (3, 2, 1), (4, 2, 1), (4, 1, 0), ((1, 3), (2, 1), (0, 1))],
)
def test_matrix_product_equals_the_convolution_and_its_gradients(kernel, stride, padding):
    torch.manual_seed(0)
    reference = nn.Conv2d(128, 6, kernel, stride, padding).double().to(memory_format=torch.channels_last)
    layer = copy.deepcopy(reference)
    use_quick_convolutions(layer)
    assert type(layer) is not nn.Conv2d
    maps = torch.randn(3, 128, 5, 7, dtype=torch.float64, requires_grad=True)
    results = []
    for module in (reference, layer):
        output = module(maps)
        results.append([output, *torch.autograd.grad(output.sin().sum(), [maps, *module.parameters()])])
    torch.testing.assert_close(*results)


def test_grouped_and_dilated_convolutions_are_left_alone():
    layers = nn.Sequential(nn.Conv2d(128, 128, 3, groups=2), nn.Conv2d(128, 128, 3, dilation=2))
    use_quick_convolutions(layers)
    assert [type(layer) for layer in layers] == [nn.Conv2d] * 2


@pytest.mark.parametrize("stride", [1, 2])
def test_a_float32_pointwise_convolution_is_unchanged(stride):
    torch.manual_seed(0)
    reference = nn.Conv2d(8, 6, 1, stride).to(memory_format=torch.channels_last)
    layer = copy.deepcopy(reference)
    use_quick_convolutions(layer)
    maps = torch.randn(3, 8, 5, 7).contiguous(memory_format=torch.channels_last).requires_grad_()
    outputs = [(module(maps), [maps, *module.parameters()]) for module in (reference, layer)]
    torch.testing.assert_close(*([y, *torch.autograd.grad(y.sin().sum(), inputs)] for y, inputs in outputs))
