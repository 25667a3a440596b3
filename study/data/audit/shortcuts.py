"""How well the label can be predicted without looking at the anatomy."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from study.data.summary import Finding
from study.data.survey import Survey

# A shortcut must beat chance by this much, and by three standard errors.
_MARGIN = 0.1


def find_shortcuts(images: pd.DataFrame, labels: np.ndarray, survey: Survey) -> Iterator[Finding]:
    """One finding for each property that varies. Multi-label data is scored by its most predictable finding."""
    width, height = survey.width.astype(np.int64), survey.height.astype(np.int64)
    properties = {
        "source": ("The source", [images["source"].fillna("")]),
        "size": (
            "Image size",
            [width << 32 | height, _bins(width, 4) * 4 + _bins(height, 4), _bins(width * height, 8)],
        ),
        "format": ("File format", [pd.factorize(survey.format)[0] * 2 + survey.colour]),
    }
    groups = images["group"].to_numpy()
    targets = [labels] if labels.ndim == 1 else [column.astype(int) for column in labels.T if not column.all()]
    for kind, (subject, codings) in properties.items():
        categories = [codes for coding in codings if (codes := pd.factorize(coding)[0]).any()]
        if categories and targets:
            chance = 1 / (targets[0].max() + 1)
            scores = [_score(category, target, groups) for category in categories for target in targets]
            real, score = max((score > chance + max(_MARGIN, 3 * error), score) for score, error in scores)
            figures = f"{max(score, chance):.0%} balanced accuracy, where chance is {chance:.0%}"
            if real:
                message = f"{subject} alone predicts the label with {figures}: a model may learn this shortcut."
                yield Finding(f"shortcut_{kind}", "warning", message, len(labels))
            else:
                yield Finding(f"{kind}_check", "note", f"{subject} alone gives {figures}.", len(labels))


def _bins(values: np.ndarray, count: int) -> np.ndarray:
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)


def _score(category: np.ndarray, target: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Balanced accuracy of a vote among the category's images of other groups, and its standard error under chance."""
    classes = target.max() + 1

    def counts(keys: np.ndarray) -> np.ndarray:
        return np.bincount(keys * classes + target, minlength=(keys.max() + 1) * classes).reshape(-1, classes)

    own, by_group = pd.factorize(groups * (category.max() + 1) + category)[0], counts(groups)
    sizes = by_group.sum(0)
    votes = (counts(category)[category] - counts(own)[own]) / np.maximum(sizes - by_group[groups], 1)
    best = np.isclose(votes, votes.max(1, keepdims=True))
    credit = best[np.arange(len(target)), target] / best.sum(1)
    variance = (1 - 1 / classes) / classes * ((by_group / sizes) ** 2).sum()
    return float((np.bincount(target, credit) / sizes).mean()), float(np.sqrt(variance) / classes)
