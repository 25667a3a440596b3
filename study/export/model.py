"""An exported model, loaded."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file

from study.errors import StudyError
from study.export.code import import_method
from study.export.images import Images, find_images
from study.export.manifest import Manifest, Member, read_manifest
from study.export.network import Network, same_outputs
from study.export.predictions import Predictions
from trainables import Method
from trainables.feed import scoring_batch


class Model:
    """One network or an ensemble, on the GPU if there is one. `Model.load` makes it."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._method = import_method(folder, manifest)
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            self.config = self._method.Config(**manifest.params)
            self._members = [self._load_member(member) for member in manifest.members]
        except (SafetensorError, RuntimeError, TypeError, ValueError, KeyError) as error:
            cause = " ".join(str(error).split())[:200]
            raise StudyError(f"{folder} is damaged, or needs the medsweep that exported it: {cause}.") from error

    @classmethod
    def load(cls, folder: str | Path) -> "Model":
        """Loading a model of a user's own method runs the Python files in its `code` folder."""
        folder = Path(folder).expanduser().absolute()
        return cls(folder, read_manifest(folder))

    def _load_member(self, member: Member) -> tuple[Network, dict[str, np.ndarray]]:
        notes = load_file(self.folder / member.notes_file)
        network = Network(self._method, self.config, self.manifest.task, load_file(self.folder / member.weights_file))
        if not same_outputs(network.probe(), notes.pop("probe")):
            raise ValueError(f"{member.weights_file} does not give the outputs that it gave when exported")
        network.move(self.device)
        return network, {name.removeprefix("notes/"): value for name, value in notes.items()}

    def predict(
        self,
        images: str | Path | Iterable[str | Path] | Images,
        at_threshold: bool = False,
        on_batch: Callable[[int], None] | None = None,
    ) -> Predictions:
        """Score files and folders. An unreadable file raises nothing: see `Predictions.skipped`.

        `at_threshold` calls the positive class by the threshold that validation chose. `on_batch` is told how many
        more images are done.
        """
        if at_threshold and any(member.threshold is None for member in self.manifest.members):
            raise StudyError("This model has no threshold, since its study's data named no positive class.")
        found = images if isinstance(images, Images) else find_images(images, self.manifest)
        size = scoring_batch(self.config.image_size, self.device)
        decided, causes = [], []
        for batch in found.batches(self.config.view(), self.manifest.channels, size):
            causes += [image if isinstance(image, str) else "" for image in batch]
            if pixels := [image for image in batch if not isinstance(image, str)]:
                decided.append(self._decide(np.stack(pixels), at_threshold))
            if on_batch:
                on_batch(len(batch))
        if not decided:
            raise StudyError(f"No image could be read. {causes[0]}")
        scores, called = map(np.concatenate, zip(*decided, strict=True))
        skipped = {name: cause for name, cause in zip(found.rows["image"], causes, strict=True) if cause}
        rows = found.rows[[not cause for cause in causes]]
        return Predictions(self.manifest, rows, scores, called, skipped, found.remarks)

    def _decide(self, pixels: np.ndarray, at_threshold: bool) -> tuple[np.ndarray, np.ndarray]:
        """The mean scores, and the classes that are called, as (images, classes) of true and false."""
        manifest, scores, calls = self.manifest, [], []
        for (network, notes), member in zip(self._members, manifest.members, strict=True):
            own, predicted = self._method.decide(self.config, manifest.task, network.outputs(pixels), notes)
            called = predicted.astype(bool) if manifest.multilabel else _one_of(predicted, own)
            scores.append(own)
            calls.append(_with_threshold(called, own, member, manifest) if at_threshold else called)
        mean, votes = np.mean(scores, axis=0), np.mean(calls, axis=0)
        # Probabilities can be averaged; a threshold or a method's own rule holds for one member only, so they vote.
        plain = self._method.decide.__code__ is Method.decide.__code__
        support = mean if plain and not at_threshold else votes
        if manifest.multilabel:
            return mean, support > 0.5
        tied = support == support.max(axis=1, keepdims=True)
        return mean, _one_of(np.where(tied, mean, -np.inf).argmax(axis=1), mean)


def _one_of(indices: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return indices[:, None] == np.arange(scores.shape[1])


def _with_threshold(called: np.ndarray, scores: np.ndarray, member: Member, manifest: Manifest) -> np.ndarray:
    """The positive class is called just when its score is above the threshold; otherwise the likeliest other is."""
    positive = np.arange(scores.shape[1]) == manifest.positive
    above = scores[:, positive] > member.threshold
    if manifest.multilabel:
        return np.where(positive, above, called)
    return np.where(above, positive, _one_of(np.where(positive, -np.inf, scores).argmax(axis=1), scores))
