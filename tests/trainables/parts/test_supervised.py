"""The classifier, AuxCNN and transfer, a step at a time."""

import dataclasses

import pytest
import torch

from tests.trainables.stepping import RESNET, TASK, batch, build, flat, step
from tests.trainables.toy import scripted, toy_job, train
from trainables.engine.loop import Diverged
from trainables.parts.losses import class_losses


def f_net_after_two_steps(name, **params):
    method = build(name, **RESNET, **params)
    for number in range(2):
        step(method, number)
    return method.weights()


def test_auxcnn_with_both_lambdas_0_steps_f_net_as_the_classifier_does():
    plain, idle = f_net_after_two_steps("classifier"), f_net_after_two_steps("auxcnn", lambda_rec=0, lambda_adv=0)
    torch.testing.assert_close(idle, plain, rtol=0, atol=0)


@pytest.mark.parametrize(
    "lambdas",
    [{"lambda_adv": 0}, {"lambda_rec": 0, "lambda_source": 1}, {"lambda_rec": 0, "lambda_source": 0}],
    ids=["reconstruction", "source", "class"],
)
def test_each_auxiliary_loss_alone_reaches_all_of_f_net(lambdas):
    method = build("auxcnn", **RESNET, **lambdas)
    # With a zero head the class loss sends no gradient back, and Adam leaves a weight without one as it is.
    torch.nn.init.zeros_(method.head.weight)
    weights = [*method.backbone.parameters(), method.feature.weight]
    before = [weight.detach().clone() for weight in weights]
    step(method)
    assert not any(map(torch.equal, before, weights))


def test_without_an_auxiliary_loss_a_zero_head_leaves_f_net_still():
    method = build("auxcnn", **RESNET, lambda_rec=0, lambda_adv=0)
    torch.nn.init.zeros_(method.head.weight)
    before = flat(method.backbone)
    step(method)
    assert torch.equal(flat(method.backbone), before) and not hasattr(method, "d_net")


def test_the_worst_of_a_batch_joins_the_next_but_is_never_kept():
    method, seen = build("classifier", **RESNET, hard_fraction=0.25), []
    method.kept = None
    images, labels = batch()
    worst = class_losses(method.score(images), labels).topk(2).indices
    method.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    step(method, 0), step(method, 1)
    assert torch.equal(seen[0], images) and torch.equal(seen[1], torch.cat([batch(1)[0], images[worst]]))
    assert all(any(torch.equal(hard, image) for image in batch(1)[0]) for hard in method.hard_inputs)
    assert "hard_inputs" not in method.weights()


def test_a_batch_smaller_than_the_replay_leaves_no_blank_examples():
    method = build("classifier", **RESNET, hard_fraction=1.0)
    step(method, given=batch(count=3))
    assert method.hard_inputs.flatten(1).any(1).all()


def test_batch_norm_starts_at_the_first_batchs_statistics():
    method = build("classifier", **RESNET)
    stem = method.backbone.net
    expected = stem.conv1(batch()[0]).detach().var((0, 2, 3))
    step(method)
    torch.testing.assert_close(stem.bn1.running_var, expected)
    assert stem.bn1.momentum == 0.1


@pytest.mark.parametrize("frozen", [True, False])
def test_a_frozen_backbone_keeps_its_weights_and_statistics(frozen):
    method = build("transfer", **RESNET, frozen=frozen)
    before, head = {name: x.clone() for name, x in method.backbone.state_dict().items()}, flat(method.head)
    step(method)
    for name in ("net.conv1.weight", "net.bn1.running_mean"):
        assert torch.equal(method.backbone.state_dict()[name], before[name]) == frozen
    assert not torch.equal(flat(method.head), head)


def test_frozen_features_are_shared_between_equal_weights_only():
    first, second = (build("transfer", seed=seed, **RESNET) for seed in (0, 1))
    tasks = [dataclasses.replace(TASK, start=method.backbone.state_dict()) for method in (first, first, second)]
    keys = [build("transfer", task, seed, **RESNET).encoder_key() for seed, task in enumerate(tasks)]
    assert keys[0] == keys[1] != keys[2] and first.encoder_key() != second.encoder_key()


def test_patience_stops_that_many_rounds_after_the_best():
    job = toy_job("classifier", images=16, **RESNET, patience=2)
    run, outcome = train(job, kind=scripted([0.5, 0.4, 0.7, 0.7, 0.6, 0.9]))
    assert (len(run.position.history), outcome.epoch) == (5, 3)


@pytest.mark.parametrize(("name", "params"), [("classifier", RESNET), ("bigan", {"image_size": 16, "width": 2})])
def test_a_diverged_fit_fails_with_that_cause(name, params):
    with pytest.raises(Diverged, match=r"(?i)nan|inf"):
        train(toy_job(name, images=16, **params, lr=1e30, steps=6))


def test_d_net_judges_rebuilt_images_alike_in_both_updates():
    method, verdicts = build("auxcnn", **RESNET), []
    method.d_optimizer.minimize = lambda loss: None
    method.d_net.register_forward_hook(lambda _, __, outputs: verdicts.append(outputs[0].detach()))
    step(method)
    torch.testing.assert_close(verdicts[-2], verdicts[-1])
