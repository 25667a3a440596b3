"""What a design can detect, before anything has trained."""

from collections.abc import Sequence

import numpy as np

from study.analysis.bootstrap import share_tested
from study.analysis.statistics import ALPHA, Estimate

# What is supposed of two cells: they disagree on this share of the patients, and a seed moves an accuracy by this s.d.
DISAGREEMENT = 0.1
TRAINING_NOISE = 0.01


def detectable_difference(groups: np.ndarray, tests: Sequence[np.ndarray], folds: int, comparisons: int) -> float:
    """In accuracy. It is NaN if the design gives no verdict.

    Args:
        groups: Each case's group, numbered from 0. A group's cases are taken to be right or wrong together.
        tests: The cases that each repeat or fold tests.
        folds: The number of folds, or 1.
        comparisons: The number of tests that share the level `ALPHA`.
    """
    weights = np.array([np.bincount(groups[test], minlength=groups.max() + 1) / len(test) for test in tests])
    mean = weights.mean(0)
    of_test_sets = DISAGREEMENT * np.square(weights - mean).sum() / max(len(tests) - 1, 1)
    estimate = Estimate(
        mean=0.0,
        n=len(tests),
        sd=np.sqrt(of_test_sets + 2 * TRAINING_NOISE**2),
        variance=DISAGREEMENT * np.square(mean).sum(),
        patients=np.count_nonzero(mean),
        is_folded=folds > 1,
        test_share=share_tested(tests, groups),
    )
    return estimate.detectable(ALPHA / max(comparisons, 1))
