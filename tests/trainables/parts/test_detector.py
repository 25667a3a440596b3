import dataclasses

import numpy as np
import pytest
import torch
from scipy.spatial import distance as scipy_distance
from scipy.stats import entropy
from sklearn.neighbors import KernelDensity

from tests.trainables.toy import toy_job, train, with_pixels
from trainables import Task
from trainables.autoencoder import Latents
from trainables.parts import densities

REFERENCES = {
    "euclidean": scipy_distance.euclidean,
    "kl": entropy,
    "correlation": scipy_distance.correlation,
    "js": lambda p, q: scipy_distance.jensenshannon(p, q) ** 2,
}
NORMAL = torch.randn(2, 500, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("values", "bandwidth"),
    [(NORMAL, 1), (NORMAL.relu(), 1), (NORMAL * 0, 1), (NORMAL[:, :3], 0.3), (NORMAL * 30, 1), (NORMAL * 1e4, 1)],
    ids=["normal", "half zeros", "constant", "few", "beyond the grid", "far beyond"],
)
def test_kde_is_scikit_learns_exact_one(values, bandwidth):
    grid = densities.kde_grid(-4, 4, bandwidth)
    for row, found in zip(values, densities.kde(values, grid, bandwidth), strict=True):
        exact = np.exp(KernelDensity(bandwidth=bandwidth).fit(row[:, None].double()).score_samples(grid[:, None]))
        np.testing.assert_allclose(found, exact, atol=1e-5)


def test_histogram_is_numpys_with_the_outliers_in_the_outer_bins():
    counts, _ = np.histogram(NORMAL[0].clamp(-1, 2), 50, (-1, 2))
    np.testing.assert_allclose(densities.histogram(NORMAL, densities.histogram_grid(-1, 2))[0], counts / 500)


def test_a_feature_that_is_not_a_number_spoils_its_own_density_only():
    values = NORMAL.clone()
    values[0, 0] = torch.nan
    grid = densities.kde_grid(-4, 4, 1)
    for found in densities.kde(values, grid, 1), densities.histogram(values, densities.histogram_grid(-4, 4)):
        assert densities.as_probabilities(found).isnan().any(1).tolist() == [True, False]


@pytest.mark.parametrize("name", densities.DISTANCES)
def test_distances_are_scipys(name):
    target, *rows = np.random.default_rng(0).dirichlet(np.ones(50), 6)
    expected = [REFERENCES[name](target, row) for row in rows]
    np.testing.assert_allclose(densities.distance(name, target, np.array(rows)), expected, rtol=1e-9)


def test_the_density_at_a_latent_is_scikit_learns_and_leaves_a_training_vector_out():
    vectors, latents = NORMAL.reshape(-1, 4)[:30], Latents(bandwidth=1)
    among_the_others = latents.fit(vectors)
    latents.fit(vectors[1:])
    expected = -KernelDensity().fit(vectors[1:].double()).score(vectors[:1].double()) - 2 * np.log(2 * np.pi)
    assert [among_the_others[0], latents(vectors[:1])[0]] == pytest.approx([expected] * 2)


@pytest.fixture(scope="module")
def job():
    job = toy_job("autoencoder", image_size=16, width=2, steps=3, density="kde")
    return dataclasses.replace(job, val=job.train[job.labels[job.train] == 1])


@pytest.mark.parametrize("name", densities.DISTANCES)
def test_the_threshold_lets_in_its_quantile_of_the_training_images(job, name):
    _, outcome = train(job)
    for quantile in (1.0, 0.5):
        config = dataclasses.replace(job.config, distance=name, threshold_quantile=quantile)
        for notes in (outcome.notes, job.method.exported_notes(config, outcome.notes)):
            scores, predicted = job.method.decide(config, job.task, outcome.outputs["val"], notes)
            assert predicted.mean() == quantile
            assert np.array_equal(scores[:, 1] >= 0.5, predicted)


def test_images_of_the_other_class_teach_nothing(job):
    pixels = job.data.pixels.copy()
    pixels[job.train[job.labels[job.train] == 0]] = 0
    outputs = (train(one)[1].outputs["test"] for one in (job, with_pixels(job, pixels, "blanked")))
    np.testing.assert_array_equal(*outputs)


@pytest.mark.parametrize(
    ("task", "advice"), [(Task(("a", "b"), 1), r"data\.positive"), (Task(("a", "b", "c"), 1, 0), r"data\.rename")]
)
def test_a_task_without_one_target_class_is_refused(job, task, advice):
    with pytest.raises(ValueError, match=advice):
        job.method.learns_from(job.config, task, job.labels)
