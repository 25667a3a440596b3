import pytest
import timm
import torch
from safetensors.torch import save_file

from trainables import Task
from trainables.networks import pretrained
from trainables.networks.backbones import Backbone, check_backbone

MEAN, SPREAD = (torch.tensor(x).view(3, 1, 1) for x in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))


def publish(name, folder):
    """A small timm model, and its weights as a file."""
    torch.manual_seed(0)
    net = timm.create_model(name).eval()
    save_file(net.state_dict(), folder / "net.safetensors")
    return net, folder / "net.safetensors"


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("name", "size"), [("test_resnet", 32), ("test_vit", 160), ("test_vit", 48)])
def test_a_backbone_gives_the_features_that_timm_gives_for_the_image_as_rgb(tmp_path, name, size, channels):
    _, file = publish(name, tmp_path)
    options = {"img_size": size} if "vit" in name else {}
    net = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": str(file)}, **options).eval()
    pixels = torch.rand(2, channels, size, size)
    expected = net.forward_head(net.forward_features((pixels.expand(-1, 3, -1, -1) - MEAN) / SPREAD), pre_logits=True)
    backbone = Backbone(name, size, Task((), channels, start=pretrained.file_weights(file))).eval()
    found = backbone(pixels * 2 - 1)
    assert (found - expected).norm() / expected.norm() < 1e-5

    rebuilt = Backbone(name, size, Task((), channels))
    rebuilt.load_state_dict(backbone.state_dict())
    assert torch.equal(rebuilt.eval()(pixels * 2 - 1), found)


@pytest.mark.parametrize("name", ["resnet12", "test_resnet"])
@pytest.mark.parametrize("channels", [1, 3])
def test_weights_that_were_trained_on_grey_serve_grey_and_colour(name, channels):
    grey, pixels = Backbone(name, 32, Task((), 1)).eval(), torch.rand(2, 1, 32, 32)
    backbone = Backbone(name, 32, Task((), channels, start=grey.state_dict())).eval()
    assert backbone.scale.shape[1] == channels
    torch.testing.assert_close(backbone(pixels.expand(-1, channels, -1, -1)), grey(pixels))


@pytest.mark.parametrize("backbone", ["resnet12", "resnet18"])
def test_weights_of_another_backbone_are_refused(tmp_path, backbone):
    with pytest.raises(ValueError, match=f"do not fit backbone {backbone}"):
        pretrained.check_start(backbone, 32, pretrained.file_weights(publish("test_resnet", tmp_path)[1]))


@pytest.mark.parametrize(("given", "wanted"), [("resnet44", "resnet12"), ("resnet34", "resnet18")])
def test_a_deeper_networks_weights_are_not_silently_cut(given, wanted):
    with pytest.raises(ValueError, match="Unexpected key"):
        pretrained.check_start(wanted, 32, Backbone(given, 32, Task((), 3)).state_dict())


def test_a_missing_tensor_is_not_silently_left_random(tmp_path):
    start = pretrained.file_weights(publish("test_resnet", tmp_path)[1])
    del start["net.bn1.weight"]
    with pytest.raises(ValueError, match=r"Missing key.*bn1\.weight"):
        pretrained.check_start("test_resnet", 32, start)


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
