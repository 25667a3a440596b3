import pytest
import torch

from trainables import Training
from trainables.engine.augmentation import augment, augments

CHANGES = [{"rotation": 10}, {"crop": 0.8}, {"jitter": 0.2}, {"noise": 0.05}]
AXIS = torch.arange(33.0) - 16


@pytest.fixture
def images():
    torch.manual_seed(0)
    return torch.rand(1, 1, 33, 33).expand(400, -1, -1, -1)


def changed(images, **params):
    return (augment(images, Training(**params)) - images).abs().amax((1, 2, 3)) > 1e-4


def test_by_default_nothing_changes(images):
    assert not augments(Training()) and not changed(images).any()


@pytest.mark.parametrize(("name", "axis"), [("flip", 3), ("vertical_flip", 2)])
def test_half_of_the_images_are_mirrored(images, name, axis):
    result = augment(images, Training(**{name: True}))
    mirrored, same = ((result == other).flatten(1).all(1) for other in (images.flip(axis), images))
    assert (mirrored ^ same).all() and 160 < mirrored.sum() < 240


@pytest.mark.parametrize("change", CHANGES)
def test_each_change_comes_with_its_probability_and_keeps_the_range(images, change):
    assert augments(Training(**change))
    assert 70 < changed(images, **change, augment_probability=0.25).sum() < 130
    result = augment(images, Training(**change))
    assert result.min() >= 0 and result.max() <= 1


def test_rotation_fills_its_range_of_degrees_about_the_centre(images):
    dot = torch.zeros_like(images)
    dot[:, 0, 15:18, 27:30] = 1
    result = augment(dot, Training(rotation=10))[:, 0]
    x, y = (result.sum(other) @ AXIS / result.sum((1, 2)) for other in (1, 2))
    degrees = torch.atan2(y, x).rad2deg()
    assert -10.2 < degrees.min() < -9 and 9 < degrees.max() < 10.2
    assert (torch.hypot(x, y) - 12).abs().max() < 0.1


def test_a_crop_keeps_its_share_of_the_area(images):
    result = augment((AXIS / 33 + 0.5).expand_as(images), Training(crop=0.8))
    areas = ((result[:, 0, 16, 26] - result[:, 0, 16, 6]) * 33 / 20) ** 2
    assert 0.799 < areas.min() < 0.81 and 0.99 < areas.max() < 1.001
