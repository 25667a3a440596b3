"""Today's training recipe: each part does what it says, and all of them together resume exactly."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.utils.class_weight import compute_class_weight

from tests.trainables.toy import DEVICES, scripted, toy_job, train
from trainables import Training
from trainables.engine.loop import Run
from trainables.engine.lr_schedule import cosine_shares
from trainables.engine.runtime import choose_runtime
from trainables.engine.trained import TrainedNetwork
from trainables.parts.losses import balancing_weights, class_losses

SMALL = {"backbone": "resnet12", "weights": "none", "image_size": 16, "epochs": 3}
RECIPE = {"schedule": "cosine", "ema": 0.9, "layer_decay": 0.7, "label_smoothing": 0.1, "class_weights": True}


def started(name="classifier", **params):
    job = toy_job(name, **SMALL | params)
    return Run(job, choose_runtime(job.config, "cpu"))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("optimizer", "lr"), [("adamw", 3e-3), ("sgd", 3e-2)])
def test_the_whole_recipe_learns_resumes_bit_for_bit_and_is_reproduced_from_its_weights(device, optimizer, lr):
    job = toy_job("classifier", **SMALL | RECIPE, optimizer=optimizer, lr=lr, tta=True)
    run, whole = train(job, device)
    resumed_run, resumed = train(job, device, resume=train(job, device, stop_at=8)[1])
    assert resumed_run.position.history == run.position.history
    np.testing.assert_array_equal(resumed.outputs["test"], whole.outputs["test"])
    assert (whole.outputs["test"].argmax(1) == job.labels[job.test]).mean() > 0.9

    network, pixels = TrainedNetwork(job.method, job.config, job.task, whole.weights), job.data.pixels[job.val]
    np.testing.assert_allclose(network.outputs(pixels), whole.outputs["val"], atol=1e-3)
    np.testing.assert_allclose(network.outputs(pixels[..., ::-1].copy()), whole.outputs["val"], atol=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_cuda_graph_follows_the_schedule(optimizer):
    job = toy_job("classifier", **SMALL | RECIPE, optimizer=optimizer)
    eager = replace(choose_runtime(job.config, "cuda"), graphs=False)
    np.testing.assert_array_equal(train(job, "cuda")[1].outputs["test"], train(job, runtime=eager)[1].outputs["test"])


def test_the_rate_rises_and_then_falls_as_a_cosine():
    share = cosine_shares(Training(schedule="cosine", warmup=0.04), 100)
    expected = [0.2, 0.4, 0.6, 0.8, *((1 + math.cos(math.pi * step / 96)) / 2 for step in range(96))]
    assert [share(step) for step in range(100)] == pytest.approx(expected)
    assert cosine_shares(Training(schedule="cosine"), 1)(0) == 1

    run = started(schedule="cosine", warmup=0)
    rates = [run.method.optimizer.rule.param_groups[0]["lr"].item() for _ in run.steps()]
    assert rates[::9] == pytest.approx([1e-3, 5e-4])


def test_early_layers_learn_more_slowly_and_biases_do_not_decay():
    method = started(optimizer="adamw", layer_decay=0.5).method
    groups = {weight: group for group in method.optimizer.rule.param_groups for weight in group["params"]}
    stem, late = method.backbone.net.conv1.weight, method.backbone.net.layer2[1].conv2.weight
    assert groups[stem]["lr"] < groups[late]["lr"] <= groups[method.head.weight]["lr"] == 1e-3
    assert (groups[method.head.weight]["weight_decay"], groups[method.head.bias]["weight_decay"]) == (0.05, 0)


def test_the_average_is_kept_and_does_not_disturb_training():
    heads = []
    plain = started()
    for _ in plain.steps():
        heads.append(plain.method.head.weight.detach().clone())
    average = heads[0]
    for step, head in enumerate(heads):
        average = torch.lerp(head, average, min(0.5, step / (step + 9)))
    _, outcome = train(toy_job("classifier", **SMALL, ema=0.5), kind=scripted([0.1, 0.2, 0.3]))
    np.testing.assert_allclose(outcome.weights["head.weight"], average, atol=1e-6)
    assert not np.allclose(average, heads[-1], atol=1e-5)


def test_class_weights_balance_the_training_set():
    labels = torch.tensor([0] * 9 + [1] * 3)
    weights = balancing_weights(labels, 2)
    assert weights.tolist() == pytest.approx(compute_class_weight("balanced", classes=np.arange(2), y=labels.numpy()))
    for targets in (labels, torch.eye(2)[labels]):
        logits = torch.zeros(12, 2, requires_grad=True)
        class_losses(logits, targets, 0, balancing_weights(targets, 2)).mean().backward()
        assert logits.grad.sum(0).tolist() == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize("labels", [torch.tensor([1]), torch.tensor([[0.0, 1.0]])], ids=["one label", "multi-label"])
def test_label_smoothing_is_least_at_the_smoothed_probability(labels):
    logit = math.log(0.95 / 0.05)
    logits = torch.tensor([[-logit if labels.ndim == 2 else 0, logit]], requires_grad=True)
    class_losses(logits, labels, smoothing=0.1).sum().backward()
    assert logits.grad.abs().max() < 1e-6


@pytest.mark.parametrize("params", [{"tta": True, "flip": False}, {"class_weights": True, "sampler": "equal_weight"}])
def test_parts_that_cannot_go_together_are_refused(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be false"):
        toy_job("classifier", **params)
