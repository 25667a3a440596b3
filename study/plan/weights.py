"""Pretrained weights from a model hub or a file. They are put in the store first, so workers need no network."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from study.base.hashing import digest, file_digest
from study.base.source_code import code_digest
from study.errors import StudyError, suggestion
from study.plan.fit import recipe_of
from study.store.entries import Store
from trainables.method import BackboneUse
from trainables.networks import pretrained
from trainables.prefixes import with_prefix


@dataclass(frozen=True)
class PretrainedWeights:
    """`file` is None for ImageNet weights. `image_size` is one at which they will be used, for checking them."""

    key: str
    backbone: str
    image_size: int
    file: Path | None

    def fetch(self, store: Store, say: Callable[[str], None] = lambda text: None) -> None:
        if store.read("weights", self.key) is not None:
            return
        say(f"Loading {self.file or 'the ImageNet weights'} for {self.backbone}")
        try:
            start = pretrained.file_weights(self.file) if self.file else pretrained.imagenet_weights(self.backbone)
            pretrained.check_start(self.backbone, self.image_size, start)
        except ValueError as error:
            raise StudyError(f"Before training: {error}.") from error
        store.write("weights", self.key, {}, with_prefix("backbone.", {name: x.numpy() for name, x in start.items()}))


def find_weights(
    backbone: BackboneUse, image_size: int, folder: Path, pretrainings: Iterable[str]
) -> PretrainedWeights:
    """A relative path is looked for beside the study file, then in the working directory."""
    weights = backbone.weights
    code = code_digest(pretrained.__name__)
    if weights == "imagenet":
        # timm decides which published weights a name stands for, so here it counts as code.
        file = None
        content = weights
        code = digest(code, _timm_version())
    else:
        path = Path(weights).expanduser()
        file = next((place.absolute() for place in (folder / path, path) if place.is_file()), None)
        if file is None:
            rule = "weights must be none, imagenet, a safetensors file or a pretraining of the study"
            raise StudyError(f"{rule}, not {weights!r}{suggestion(weights, ['none', 'imagenet', *pretrainings])}")
        status = file.stat()
        content = _content(file, status.st_size, status.st_ctime_ns)
    return PretrainedWeights(f"{digest(backbone.name, content)}-{code[:12]}", backbone.name, image_size, file)


def is_imagenet(key: str, backbone: str) -> bool:
    """Whether `find_weights` gave this key to the backbone's ImageNet weights."""
    return recipe_of(key) == digest(backbone, "imagenet")


@functools.cache
def _timm_version() -> str:
    return version("timm")


@functools.cache
def _content(file: Path, *_status: int) -> str:
    return file_digest(file)
