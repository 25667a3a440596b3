"""What every method's outputs and decisions must be like. Training, the analysis and predictions all check here."""

import numpy as np
from torch import Tensor

from trainables.config import Config
from trainables.method import Arrays, Method, Task

_ROUNDING = 1e-6


class BadOutput(ValueError):
    """A method returned something that `Method` does not allow."""


def checked_rows(outputs: object, images: int) -> Tensor:
    """What `score` returned for a batch, if it has a row for each image."""
    if not isinstance(outputs, Tensor):
        raise BadOutput(f"score must return a tensor, not {type(outputs).__name__}")
    if outputs.shape[:1] != (images,):
        raise BadOutput(f"score must return a row for each of its {images} images, not shape {tuple(outputs.shape)}")
    return outputs


def checked_decisions(
    method: type[Method], config: Config, task: Task, outputs: np.ndarray, notes: Arrays
) -> tuple[np.ndarray, np.ndarray]:
    """The scores and the predicted labels of `method.decide`, if their shapes and values are possible."""
    if not np.isfinite(outputs).all():
        raise BadOutput("score must return finite numbers, not NaN or infinity")
    expected = (len(outputs), len(task.classes))
    if method.decide.__func__ is Method.decide.__func__ and outputs.shape != expected:  # type: ignore[attr-defined]
        raise BadOutput(f"score must return a logit for each image and class, shape {expected}, not {outputs.shape}")
    decided = method.decide(config, task, outputs, notes)
    if not isinstance(decided, tuple | list) or len(decided) != 2:
        raise BadOutput("decide must return two arrays: the scores and the predicted labels")

    scores = _numbers("scores", decided[0], expected)
    if method.gives_probabilities and not (scores.min() >= -_ROUNDING and scores.max() <= 1 + _ROUNDING):
        raise BadOutput(f"decide must return probabilities, not scores from {scores.min():g} to {scores.max():g}")
    predicted = _numbers("predicted labels", decided[1], expected if task.multilabel else expected[:1])
    highest = 1 if task.multilabel else len(task.classes) - 1
    impossible = predicted[~np.isin(predicted, np.arange(highest + 1))]
    if impossible.size:
        raise BadOutput(f"decide must predict whole numbers from 0 to {highest}, not {impossible[0]:g}")
    return scores if scores.dtype.kind == "f" else scores.astype(float), predicted.astype(np.int64)


def _numbers(name: str, values: object, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != shape:
        raise BadOutput(f"decide must return {name} of shape {shape}, not {array.shape}")
    if array.dtype.kind not in "biuf":
        raise BadOutput(f"decide must return {name} that are numbers, not {array.dtype}")
    if not np.isfinite(array).all():
        raise BadOutput(f"decide must return finite {name}, not NaN or infinity")
    return array
