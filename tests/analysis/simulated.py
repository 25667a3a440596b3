"""Simulated studies with known truth, through the product's own default design, splitter, bootstrap and verdict.

A simulated fit gives each image a margin, which is above 0 if the image is classified rightly.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri

from study.analysis.bootstrap import PatientBootstrap
from study.analysis.comparisons import verdict
from study.analysis.evidence import difference, with_intervals
from study.analysis.scored import Scored
from study.config.sections import StudySpec
from study.data.dataset import Dataset
from study.data.splits import make_split
from study.data.summary import DataSummary
from study.plan.design import with_default_design

# With this correlation of margins, cells with accuracies of 88.5% and 91.5% disagree on 11% of the images.
CORRELATION = 0.69
# Drawing a split costs more than a study does, so the studies take turns with this many.
_SPLITS = 20
_FEATURES = 30


@dataclass(frozen=True)
class Scenario:
    """`keys` are a study file's, and `noise` is the s.d. of a fit's true score.

    If `is_learnt`, each cell is a nearest-mean classifier on features of its own, and `level` is the best that they
    allow. At a low level, it learns mostly the noise of its training set, which is the hard case for cross-validation.
    With `first_look`, a study starts with that many repeats, and adds one at a time until it has a verdict.
    """

    images: int
    keys: dict = field(default_factory=dict)
    published: int = 0
    per_patient: int = 1
    level: float = 0.885
    noise: float = 0.01
    is_learnt: bool = False
    first_look: int | None = None

    def dataset(self):
        patient = np.arange(self.images) // self.per_patient
        sides = np.where(np.arange(self.images) < self.published, "test", "train")
        cases = pd.DataFrame({"image": np.arange(self.images).astype(str), "group": patient})
        cases["patient"] = pd.Series(dtype="str")
        cases["official"] = pd.Series(sides if self.published else None, dtype="str")
        counts = dict.fromkeys(("no", "yes"), self.images // 2)
        summary = DataSummary("simulated", "", tuple(counts), 1, False, self.images, patient[-1] + 1, counts)
        return Dataset(summary, cases, patient % 2, {})

    def spec(self, dataset):
        return with_default_design(StudySpec.model_validate({"data": "simulated", **self.keys}), dataset)

    def splits(self, dataset, seed):
        spec = self.spec(dataset)
        trials = range(spec.repeats * (spec.split.folds or 1))
        return [make_split(dataset, spec.split, "grouped", seed, repeat) for repeat in trials]


DEFAULT = Scenario(900)
NOISY = Scenario(1200, published=1000, noise=0.025)
WEAK = Scenario(900, level=0.55, is_learnt=True)
SCENARIOS = {
    "5 folds (the default)": DEFAULT,
    "5 folds, three images a patient": replace(DEFAULT, per_patient=3),
    "5 folds, noisy training": replace(DEFAULT, noise=0.025),
    "5 folds, weak learners": WEAK,
    "3 redrawn test sets": Scenario(900, {"repeats": 3}),
    "10 redrawn test sets": Scenario(900, {"repeats": 10}),
    "10 redrawn test sets, weak learners": replace(WEAK, keys={"repeats": 10}),
    "156 fixed test images, 3 repeats": Scenario(780, published=156),
    "624 fixed test images, three a patient, 10 repeats": Scenario(900, {"repeats": 10}, 624, per_patient=3),
    "1,000 fixed test images, 3 repeats, noisy training": NOISY,
    "1,000 fixed test images, 5 repeats, noisy training": replace(NOISY, keys={"repeats": 5}),
    "300 test images of 6,000, repeats added from 3 to 10 until a verdict": Scenario(
        6000, {"repeats": 10, "split": {"test_per_class": 150}}, first_look=3
    ),
}


def simulate(scenario, metric, studies, gain=0.03):
    """The shares of studies whose interval covers the truth, that call equal cells different, and that find `gain`."""
    dataset, rng = scenario.dataset(), np.random.default_rng(0)
    bootstrap = PatientBootstrap(dataset.summary, dataset.cases, "mean")
    folds = scenario.spec(dataset).split.folds or 1
    designs = [scenario.splits(dataset, seed) for seed in range(min(_SPLITS, studies))]
    fit = _nearest_means if scenario.is_learnt else _with_noise
    # Margins are normal, so a score is a function of their mean: for AUC, of that of two margins.
    scale = np.sqrt(2) if metric == "auc" else 1
    intervals, truths, verdicts = [], [], []
    for study in range(studies):
        splits = designs[study % len(designs)]
        margins, truth = fit(scenario, rng, splits, scenario.level + np.array([0, 0, gain]), scale)
        cells, called = [_scored(dataset, splits, cell) for cell in margins], ["inconclusive"] * 2
        for repeats in range(scenario.first_look or len(splits), len(splits) + 1):
            first, *others = (bootstrap.scores(dict(enumerate(c[:repeats])), folds).only(metric) for c in cells)
            now = [verdict(found := difference(other, first), found.p()) for other in others]
            called = [new if old == "inconclusive" else old for old, new in zip(called, now, strict=True)]
        intervals.append(with_intervals(first)[metric][1:])
        truths.append(truth[0])
        verdicts.append(called)
    (low, high), truth, (equal, better) = np.transpose(intervals), np.mean(truths), np.transpose(verdicts)
    return ((low <= truth) & (truth <= high)).mean(), (equal != "inconclusive").mean(), (better == "better").mean()


def _with_noise(scenario, rng, splits, levels, scale):
    """The margins, as (cells, trials, images), and each fit's true score. A cell's hard images stay the same."""
    draws = _by_image(scenario, rng, len(levels) + 1)
    ease = np.sqrt(CORRELATION) * draws[0] + np.sqrt(1 - CORRELATION) * draws[1:]
    truth = rng.normal(levels[:, None], scenario.noise, (len(levels), len(splits))).clip(max=0.999)
    return ease[:, None] + ndtri(truth)[..., None] / scale, truth


def _nearest_means(scenario, rng, splits, levels, scale):
    """The same for classifiers that take their weights from their training images."""
    means = ndtri(levels)[:, None, None] / scale / np.sqrt(_FEATURES)
    signed = means + _by_image(scenario, rng, len(levels), _FEATURES)  # Each feature times the label's sign.
    weights = np.stack([signed[..., split.train].mean(2) for split in splits], axis=1)
    weights /= np.linalg.norm(weights, axis=2, keepdims=True)
    return weights @ signed, ndtr(scale * (weights * means).sum(2))


def _by_image(scenario, rng, *shape):
    """Standard normal values with the images on a last axis. Half of the variance is the patient's."""
    patients = rng.normal(size=(*shape, scenario.images // scenario.per_patient)).repeat(scenario.per_patient, -1)
    return (patients + rng.normal(size=patients.shape)) / np.sqrt(2)


def _scored(dataset, splits, margins):
    trials = []
    for split, margin in zip(splits, margins, strict=True):
        labels = dataset.labels[split.test]
        positive = expit((2 * labels - 1) * margin[split.test])
        trials.append(Scored(split.test, labels, np.column_stack([1 - positive, positive]), 1 * (positive > 0.5)))
    return trials
