"""Writes a picture of where an exported model looked in each image."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from study.errors import StudyError
from study.export.images import Images
from study.report.overlay import overlay
from study.worker.saliency import saliency_maps
from trainables.engine.trained import TrainedNetwork

_LONGEST_NAME = 50


class SaliencyFiles:
    """Each file's name starts with its image's row in the table of predictions, since images' names can repeat."""

    def __init__(self, folder: Path, images: Images, networks: Sequence[TrainedNetwork]) -> None:
        if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
            raise StudyError(f"--saliency must be a new or empty folder, and {folder} is something else.")
        for layout in images.layouts:
            if layout.layout != "file" and folder.resolve().is_relative_to(layout.root.resolve()):
                raise StudyError(f"--saliency must lie outside {layout.root}, or its pictures would be taken for data.")
        self._folder = folder
        self._networks = networks
        self._digits = len(str(len(images.rows)))
        self._written = 0

    def add(self, names: Sequence[str], pixels: np.ndarray, classes: np.ndarray) -> None:
        """An ensemble's map is the mean of its members'."""
        maps = [saliency_maps(network.method, network.images(pixels), classes) for network in self._networks]
        made = [found for found in maps if found is not None]
        if len(made) < len(maps):
            raise StudyError("Grad-CAM needs a network that classifies from a grid of features, and this one does not.")
        self._folder.mkdir(parents=True, exist_ok=True)
        for name, image, saliency in zip(names, pixels, np.mean(made, axis=0), strict=True):
            self._written += 1
            file = f"{self._written:0{self._digits}}-{Path(name).stem[:_LONGEST_NAME]}.png"
            overlay(image, saliency).save(self._folder / file)
