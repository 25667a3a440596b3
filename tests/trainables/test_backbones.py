import pytest
import timm
import torch
from safetensors.torch import save_file

from trainables import Task
from trainables.networks import pretrained
from trainables.networks.backbones import Backbone, check_backbone


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A small timm model, and its weights as a file."""
    torch.manual_seed(0)
    net, file = timm.create_model("test_resnet").eval(), tmp_path_factory.mktemp("weights") / "net.safetensors"
    save_file(net.state_dict(), file)
    return net, file


@pytest.mark.parametrize("channels", [1, 3])
def test_a_backbone_from_a_file_gives_the_published_networks_features(published, channels):
    net, file = published
    start = pretrained.file_weights(file)
    pixels = torch.rand(2, channels, 32, 32)
    mean, spread = (torch.tensor(x).view(3, 1, 1) for x in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    expected = net.forward_head(net.forward_features((pixels - mean) / spread), pre_logits=True)
    found = Backbone("test_resnet", 32, Task((), channels, start=start)).eval()(pixels * 2 - 1)
    # One grey channel can follow only the mean of the three normalisations.
    assert (found - expected).norm() / expected.norm() < (1e-5 if channels == 3 else 0.15)


def test_weights_of_another_backbone_are_refused(published):
    with pytest.raises(ValueError, match="do not fit backbone resnet12"):
        pretrained.check_start("resnet12", pretrained.file_weights(published[1]))


def test_a_deeper_networks_weights_are_not_silently_cut():
    with pytest.raises(ValueError, match="it has no"):
        pretrained.check_start("resnet12", Backbone("resnet44", 32, Task((), 3)).state_dict())


def test_a_pickle_is_refused(tmp_path):
    torch.save({}, tmp_path / "net.pt")
    with pytest.raises(ValueError, match="must be a safetensors file"):
        pretrained.file_weights(tmp_path / "net.pt")


def test_an_unknown_backbone_gets_the_nearest_name():
    with pytest.raises(ValueError, match="did you mean 'densenet121'"):
        check_backbone("densnet121")


@pytest.mark.parametrize(
    ("name", "size", "weights"),
    [
        ("resnet12", 32, 683_072),
        ("resnet18_small", 28, 11_168_832),
        ("alexnet", 64, 57_003_840),
        ("vgg16", 32, 134_260_544),
    ],
)
def test_a_backbone_has_its_size_and_gives_as_many_features_as_it_says(name, size, weights):
    with torch.device("meta"):
        backbone = Backbone(name, size, Task((), 3))
        assert backbone(torch.zeros(2, 3, size, size)).shape == (2, backbone.features)
    assert sum(weight.numel() for weight in backbone.parameters()) == weights
