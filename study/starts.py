"""Starting weights from outside. They are put in the store before training, so workers need no model hub."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from study.digest import digest, file_digest
from study.errors import StudyError, suggestion
from study.sources import code_digest
from study.store import Store
from trainables.networks import pretrained


@dataclass(frozen=True)
class Download:
    """`file` is None for ImageNet weights."""

    key: str
    backbone: str
    file: Path | None

    def fetch(self, store: Store, say: Callable[[str], None] = lambda text: None) -> None:
        if store.read("weights", self.key) is not None:
            return
        say(f"Loading {self.file or 'the ImageNet weights'} for {self.backbone}")
        try:
            start = pretrained.file_weights(self.file) if self.file else pretrained.imagenet_weights(self.backbone)
            pretrained.check_start(self.backbone, start)
        except ValueError as error:
            raise StudyError(f"Before training: {error}.") from error
        store.write("weights", self.key, {}, {f"backbone.{name}": x.numpy() for name, x in start.items()})


def find_download(weights: str, backbone: str, folder: Path, pretrainings: Iterable[str]) -> Download:
    """A relative path is looked for beside the study file, then in the working directory."""
    code = code_digest(pretrained.__name__)
    if weights == "imagenet":
        # timm decides which published weights a name stands for, so here it counts as code.
        file, content, code = None, weights, digest(code, _timm_version())
    else:
        path = Path(weights).expanduser()
        file = next((place.absolute() for place in (folder / path, path) if place.is_file()), None)
        if file is None:
            rule = "weights must be none, imagenet, a safetensors file or a pretraining of the study"
            raise StudyError(f"{rule}, not {weights!r}{suggestion(weights, ['none', 'imagenet', *pretrainings])}")
        status = file.stat()
        content = _content(file, status.st_size, status.st_ctime_ns)
    return Download(f"{digest(backbone, content)}-{code[:12]}", backbone, file)


@functools.cache
def _timm_version() -> str:
    return version("timm")


@functools.cache
def _content(file: Path, *_status: int) -> str:
    return file_digest(file)
