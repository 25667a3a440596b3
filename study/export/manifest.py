"""What an exported folder holds. docs/export.md describes each file."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, FiniteFloat, model_validator

from study.base.hashing import digest, file_digest
from study.config.sections import DataSpec
from study.errors import StudyError
from trainables import Task

FORMAT = 2

MANIFEST = "model.json"
CARD = "model_card.md"
CODE = "code"

_OWN_CHECKSUM = "checksum"
_MOST_BYTES = 10_000_000


class Member(BaseModel):
    """One trial's network. The positive class is called when its score is strictly above `threshold`.

    `temperature` calibrates its scores. It is None if they are not probabilities.
    """

    trial: str
    repeat: int = Field(ge=0, lt=2**31)
    threshold: FiniteFloat | None
    temperature: Annotated[FiniteFloat, Field(gt=0)] | None = None

    @property
    def weights_file(self) -> str:
        return f"repeat-{self.repeat}.safetensors"

    @property
    def notes_file(self) -> str:
        return f"repeat-{self.repeat}.notes.safetensors"


class Manifest(BaseModel):
    """The content of model.json. `params` are the method's, preprocessing included. `labels` has the keys of the
    study's `data` section that say how labels are read.

    `code` has the modules of a user's own method, each with its file under the folder's `code`. `hounsfield` is
    false if the training files cannot have been in Hounsfield units. `checksums` has one for each of the
    `deciding_files`; format 1 has none.
    """

    format: int = FORMAT
    study: str
    cell: str
    synthetic: bool
    method: str
    params: dict[str, Any]
    classes: tuple[str, ...]
    positive: int | None
    multilabel: bool
    channels: Literal[1, 3]
    labels: dict[str, Any]
    members: list[Member] = Field(min_length=1)
    code: dict[str, Annotated[str, Field(pattern=r"^(\w[\w-]*/)*\w[\w.-]*$", max_length=250)]]
    hounsfield: bool = True
    checksums: dict[str, str] = {}

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        if len(self.classes) < 2 or len(set(self.classes)) < len(self.classes):
            raise ValueError("there must be two or more classes, all different")
        if self.positive not in (None, *range(len(self.classes))):
            raise ValueError("positive must be the index of a class")
        if self.positive is None and any(member.threshold is not None for member in self.members):
            raise ValueError("a threshold needs a positive class")
        DataSpec(name="labels", **self.labels)
        return self

    @property
    def task(self) -> Task:
        return Task(self.classes, self.channels, self.positive, self.multilabel)

    @property
    def is_calibrated(self) -> bool:
        return all(member.temperature for member in self.members)

    def deciding_files(self) -> list[str]:
        """The files that decide a prediction together with the manifest, relative to the folder."""
        tensors = (name for member in self.members for name in (member.weights_file, member.notes_file))
        return [*tensors, *(f"{CODE}/{file}" for file in self.code.values())]

    def files(self) -> list[str]:
        """All that the export wrote; the manifest comes last."""
        return [*self.deciding_files(), CARD, MANIFEST]


def write_manifest(folder: Path, manifest: Manifest) -> Manifest:
    """Add the checksums of the files, which must be in `folder`, and the one of the manifest itself."""
    sums = {name: file_digest(folder / name) for name in manifest.deciding_files()}
    manifest = manifest.model_copy(update={"checksums": sums})
    document = manifest.model_dump(mode="json")
    text = json.dumps(document | {_OWN_CHECKSUM: digest(document)}, indent=2, ensure_ascii=False)
    (folder / MANIFEST).write_text(text, encoding="utf-8")
    return manifest


def read_manifest(folder: Path, verify: bool = True) -> Manifest:
    """With `verify`, one that has changed since its export is refused."""
    path = folder / MANIFEST
    if not path.is_file():
        raise StudyError(f"A model must be a folder that `study export` wrote, and {folder} has no {MANIFEST}.")
    try:
        with path.open("rb") as file:
            document = json.loads(file.read(_MOST_BYTES))
        if document["format"] > FORMAT:
            raise StudyError(f"{folder} was exported by a newer medsweep (format {document['format']:.6g}); upgrade.")
        has_checksums = document["format"] != 1 or not document.keys().isdisjoint({_OWN_CHECKSUM, "checksums"})
        if verify and has_checksums and document.pop(_OWN_CHECKSUM, None) != digest(document):
            raise StudyError(_changed(path))
        return Manifest.model_validate(document)
    except (ValueError, KeyError, TypeError, RecursionError, OverflowError):
        raise StudyError(f"{path} is damaged, or is not medsweep's.") from None


def check_files(folder: Path, manifest: Manifest) -> None:
    """Refuse a model that lacks a file, or has one that differs from what was exported."""
    for name in manifest.deciding_files():
        path = folder / name
        if not path.is_file():
            raise StudyError(f"{folder} is damaged: it has no {name}. Copy or export the model again.")
        if manifest.format > 1 and file_digest(path) != manifest.checksums.get(name):
            raise StudyError(_changed(path))


def _changed(path: Path) -> str:
    return f"{path} is damaged or was edited: its checksum differs from the export's. Copy or export the model again."
