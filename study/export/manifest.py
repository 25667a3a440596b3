"""What an exported folder holds. docs/export.md describes each file."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from study.errors import StudyError
from trainables import Task

FORMAT = 1

MANIFEST = "model.json"
CARD = "model_card.md"
CODE = "code"


class Member(BaseModel):
    """One trial's network. The positive class is called when its score is strictly above `threshold`."""

    trial: str
    repeat: int
    threshold: float | None

    @property
    def weights_file(self) -> str:
        return f"repeat-{self.repeat}.safetensors"

    @property
    def notes_file(self) -> str:
        return f"repeat-{self.repeat}.notes.safetensors"


class Manifest(BaseModel):
    """The content of model.json. `params` are the method's, preprocessing included. `labels` has the keys of the
    study's `data` section that say how labels are read.

    `code` has the modules of a user's own method, each with its file under the folder's `code`.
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
    channels: int
    labels: dict[str, Any]
    members: list[Member]
    code: dict[str, str]

    @property
    def task(self) -> Task:
        return Task(self.classes, self.channels, self.positive, self.multilabel)

    def files(self) -> list[str]:
        """All that the export wrote, relative to the folder; the manifest comes last."""
        tensors = (name for member in self.members for name in (member.weights_file, member.notes_file))
        return [*tensors, *(f"{CODE}/{file}" for file in self.code.values()), CARD, MANIFEST]


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise StudyError(f"A model must be a folder that `study export` wrote, and {folder} has no {MANIFEST}.")
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise StudyError(f"{folder} was exported by a newer medsweep (format {document['format']}); upgrade.")
        return Manifest.model_validate(document)
    except (ValueError, KeyError, TypeError):
        raise StudyError(f"{path} is damaged, or is not medsweep's.") from None
