import numpy as np
import torch
from skimage.feature import graycomatrix, graycoprops
from sklearn.ensemble import RandomForestClassifier

from trainables.parts.texture import cooccurrence, describe, haralick
from trainables.random_forest import Trees


def test_the_trees_predict_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(200, 6)).astype(np.float32), rng.integers(0, 3, 100)
    forest = RandomForestClassifier(10, max_depth=6, random_state=0).fit(features[:100], labels)
    trees = Trees()
    trees.adopt([estimator.tree_ for estimator in forest.estimators_])
    np.testing.assert_allclose(trees(torch.from_numpy(features)), forest.predict_proba(features))


def test_texture_measures_are_scikit_images():
    levels = np.random.default_rng(0).integers(0, 4, (12, 12)).cumsum(0) % 16
    matrix = graycomatrix(levels.astype(np.uint8), [1], np.arange(4) * np.pi / 4, 16, symmetric=True, normed=True)
    names = ("contrast", "homogeneity", "energy", "entropy", "correlation")
    shares = [cooccurrence(torch.tensor(levels)[None], *offset) for offset in ((0, 1), (1, 1), (1, 0), (1, -1))]
    np.testing.assert_allclose(haralick(torch.cat(shares)).T, [graycoprops(matrix, name)[0] for name in names])


def test_a_blank_image_has_finite_features():
    assert describe(torch.ones(1, 3, 8, 8)).isfinite().all()
