"""An exported model, loaded."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from study.analysis.temperature import scaled
from study.base.exits import exit_as_error
from study.config.params import resolve
from study.data.images.preprocess import view_image
from study.errors import StudyError
from study.export.hounsfield import has_ct_window, view_ct_image
from study.export.images import Images, find_images
from study.export.manifest import Manifest, Member, check_files, read_manifest
from study.export.own_code import import_method
from study.export.predictions import Predictions
from study.store.records import NOTES_PREFIX
from trainables.engine.checks import checked_decisions
from trainables.engine.feed import scoring_batch
from trainables.engine.runtime import default_device
from trainables.engine.trained import TrainedNetwork, same_outputs
from trainables.prefixes import under_prefix


class Model:
    """An exported model: one network or an ensemble. It runs on the GPU if there is one.

    Example:
        >>> predictions = Model.load("model").predict("new_images")
        >>> predictions.table.head()
    """

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest
        check_files(folder, manifest)
        self._method = import_method(folder, manifest)
        self.device = default_device()
        try:
            self._method.Config(**manifest.params)  # Unlike `resolve`, this refuses an unknown parameter.
            self.config = resolve(manifest.params | {"method": manifest.method}).config
            with exit_as_error():
                self._members = [self._load_member(member) for member in manifest.members]
        except Exception as error:  # A method meets parameters and weights that do not fit it with any kind of error.
            cause = " ".join(str(error).split())[:200].rstrip(".")
            raise StudyError(f"{folder} is damaged, or needs the medsweep that exported it: {cause}.") from error

    @classmethod
    def load(cls, folder: str | Path) -> "Model":
        """Load a model that `export_model` or `study export` wrote.

        If the model is of a user's own method, this runs the Python files in its `code` folder.

        Args:
            folder: The model's folder.

        Returns:
            The model, ready to predict.

        Raises:
            StudyError: If the folder holds no model, or a damaged one.
        """
        folder = Path(folder).expanduser().absolute()
        return cls(folder, read_manifest(folder))

    def _load_member(self, member: Member) -> tuple[TrainedNetwork, dict[str, np.ndarray]]:
        notes = load_file(self.folder / member.notes_file)
        weights = load_file(self.folder / member.weights_file)
        network = TrainedNetwork(self._method, self.config, self.manifest.task, weights)
        if not same_outputs(network.probe(), notes["probe"]):
            raise ValueError(f"{member.weights_file} does not give the outputs that it gave when exported")
        network.move(self.device)
        return network, under_prefix(NOTES_PREFIX, notes)

    def predict(
        self,
        images: str | Path | Iterable[str | Path] | Images,
        at_threshold: bool = False,
        on_batch: Callable[[int], None] | None = None,
        windowed: bool = False,
        saliency: str | Path | None = None,
    ) -> Predictions:
        """Score images. They are preprocessed exactly as in training.

        Args:
            images: Image or DICOM files, folders of them, or a dataset in any layout that a study reads.
            at_threshold: Predict the positive class when its score is above the threshold chosen on validation.
            on_batch: Called after each batch with its number of images, as for a progress bar.
            windowed: For a model that was trained on a CT window: files that are not in Hounsfield units show that
                same window already. Otherwise they are skipped.
            saliency: A new folder. It gets each image with a Grad-CAM map for the class that has the highest score.

        Returns:
            `table` has the predicted class and the scores of each image. `metrics` has the metrics, if the images
            have labels. `skipped` has the cause for each file that could not be read, and `left_out` counts
            the files of a folder that are not images to score, such as masks.

        Raises:
            StudyError: If no image can be read.
        """
        if at_threshold and any(member.threshold is None for member in self.manifest.members):
            named = self.manifest.positive is not None
            cause = "validation set had no negative image, or no positive" if named else "data named no positive class"
            raise StudyError(f"This model has no threshold, since its study's {cause}.")
        found = images if isinstance(images, Images) else find_images(images, self.manifest)
        size = scoring_batch(self.config.image_size, self.device)
        decided: list[tuple[np.ndarray, ...]] = []
        causes: list[str] = []
        view, channels = self.config.view(), self.manifest.channels
        prepare = functools.partial(view_image, view=view, channels=channels)
        if self.manifest.hounsfield and has_ct_window(view):
            prepare = functools.partial(view_ct_image, view=view, channels=channels, windowed=windowed)
        files = None
        if saliency is not None:
            from study.export.saliency_files import SaliencyFiles  # It loads Matplotlib.

            files = SaliencyFiles(Path(saliency).expanduser(), found, [network for network, _ in self._members])
        for batch in found.batches(prepare, view.image_size**2, size):
            names = found.rows["image"].iloc[len(causes) : len(causes) + len(batch)]
            causes += [image if isinstance(image, str) else "" for image in batch]
            if readable := [(name, x) for name, x in zip(names, batch, strict=True) if not isinstance(x, str)]:
                pixels = np.stack([image for _, image in readable])
                decided.append(self._decide(pixels, at_threshold))
                if files:
                    files.add([name for name, _ in readable], pixels, decided[-1][0].argmax(axis=1))
            if on_batch:
                on_batch(len(batch))
        if not decided:
            raise StudyError(f"No image could be read. {causes[0]}")
        scores, calibrated, called = map(np.concatenate, zip(*decided, strict=True))
        skipped = {name: cause for name, cause in zip(found.rows["image"], causes, strict=True) if cause}
        rows = found.rows[[not cause for cause in causes]]
        return Predictions(self.manifest, rows, scores, calibrated, called, skipped, found.remarks, found.left_out)

    def _decide(self, pixels: np.ndarray, at_threshold: bool) -> tuple[np.ndarray, ...]:
        """The mean scores, the mean calibrated scores, and masks of the classes that are called."""
        manifest = self.manifest
        scores, calibrated, calls = [], [], []
        for (network, notes), member in zip(self._members, manifest.members, strict=True):
            try:
                with exit_as_error():
                    outputs = network.outputs(pixels)
                    own, predicted = checked_decisions(self._method, self.config, manifest.task, outputs, notes)
            except Exception as error:  # It may be a user's code, or have a manifest that no checksum protects.
                cause = ": ".join(filter(None, [type(error).__name__, str(error).rstrip(".")]))
                raise StudyError(f"The method of {self.folder} failed on these images ({cause}).") from error
            called = predicted.astype(bool) if manifest.multilabel else _one_of(predicted, own)
            scores.append(own)
            calibrated.append(
                scaled(own, member.temperature, manifest.multilabel) if member.temperature else own[:, :0]
            )
            calls.append(_with_threshold(called, own, member, manifest) if at_threshold else called)
        mean, votes = np.mean(scores, axis=0), np.mean(calls, axis=0)
        rescaled = np.mean(calibrated, axis=0)
        # Probabilities can be averaged; a threshold or a method's own rule holds for one member only, so they vote.
        support = mean if self._method.gives_probabilities and not at_threshold else votes
        if manifest.multilabel:
            return mean, rescaled, support > 0.5
        tied = support == support.max(axis=1, keepdims=True)
        return mean, rescaled, _one_of(np.where(tied, mean, -np.inf).argmax(axis=1), mean)


def _one_of(indices: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return indices[:, None] == np.arange(scores.shape[1])


def _with_threshold(called: np.ndarray, scores: np.ndarray, member: Member, manifest: Manifest) -> np.ndarray:
    """The positive class is called just when its score is above the threshold; otherwise the likeliest other is."""
    positive = np.arange(scores.shape[1]) == manifest.positive
    above = scores[:, positive] > member.threshold
    if manifest.multilabel:
        return np.where(positive, above, called)
    return np.where(above, positive, _one_of(np.where(positive, -np.inf, scores).argmax(axis=1), scores))
