import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from skimage.metrics import structural_similarity
from sklearn.metrics import log_loss
from torchvision.ops import sigmoid_focal_loss

from trainables.parts.losses import class_losses, focal_losses, separation_loss, source_loss, ssim_loss

LOGITS = torch.randn(20, 3, generator=torch.Generator().manual_seed(0)) * 3
LABELS = torch.arange(20) % 3


def test_class_loss_is_scikit_learns_log_loss():
    expected = log_loss(LABELS, softmax(LOGITS.double().numpy(), 1))
    assert class_losses(LOGITS, LABELS).mean() == pytest.approx(expected, rel=1e-5)


def test_multilabel_loss_is_the_mean_log_loss_of_the_findings():
    findings = torch.eye(3)[LABELS] + torch.eye(3)[(LABELS + 1) % 3]
    expected = log_loss(findings.flatten(), expit(LOGITS.double().flatten().numpy()))
    assert class_losses(LOGITS, findings).mean() == pytest.approx(expected, rel=1e-5)


def test_unweighted_focal_loss_with_gamma_0_is_cross_entropy():
    assert torch.equal(focal_losses(LOGITS, LABELS, 0, 0.25, None), class_losses(LOGITS, LABELS))


def test_focal_loss_of_two_classes_is_torchvisions():
    logits, labels = LOGITS[:, :2], LABELS % 2
    expected = sigmoid_focal_loss(logits[:, 1] - logits[:, 0], labels.float(), alpha=0.25, gamma=1.5)
    torch.testing.assert_close(focal_losses(logits, labels, 1.5, 0.25, positive=1), expected)


def test_focal_loss_has_a_gradient_when_the_answer_is_certain():
    logits = torch.tensor([[200.0, -200.0]], requires_grad=True)
    focal_losses(logits, torch.tensor([0]), 0.5, 0.25, None).sum().backward()
    assert logits.grad.isfinite().all()


def test_ssim_is_scikit_images_with_a_window_of_the_whole_image():
    first, noise = np.random.default_rng(0).uniform(0, 1, (2, 4, 1, 15, 15))
    second = 0.6 * first + 0.2 * noise
    options = {"win_size": 15, "data_range": 1, "K1": 1e-3, "K2": 1e-3, "use_sample_covariance": False}
    ssim = np.mean([structural_similarity(x[0], y[0], **options) for x, y in zip(first, second, strict=True)])
    loss = ssim_loss(torch.tensor(first * 2 - 1), torch.tensor(second * 2 - 1))
    assert loss == pytest.approx((1 - ssim) / 2, rel=1e-4)


@pytest.mark.parametrize("real", [True, False])
def test_source_loss_is_scikit_learns_log_loss(real):
    expected = log_loss([int(real)] * 60, expit(LOGITS.double().flatten().numpy()), labels=[0, 1])
    assert source_loss(LOGITS, real) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("kind", "expected"), [("ls", (2 + 0.625) / 2), ("wasserstein", (-2 - 0.25) / 2)])
def test_other_gan_losses_on_worked_examples(kind, expected):
    assert separation_loss(torch.tensor([1.0, 3.0]), torch.tensor([0.5, -1.0]), kind) == expected
