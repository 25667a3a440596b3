"""What `precision: auto` means for a study. Its first run decides, so that all its cells are trained alike."""

import contextlib
import json

from study.config.sections import ResourcesSpec
from study.store.output import PLAN, StudyFolder
from trainables.engine.runtime import best_precision, default_device


def recorded_precision(folder: StudyFolder) -> str | None:
    """The precision in the study's last plan, whichever machine made it. None before the first run."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        return json.loads(folder.output.files.read(f"{folder.name}/{PLAN}")).get("precision")
    return None


def local_precision(resources: ResourcesSpec) -> str:
    """The best for the hardware that would train the study on this machine."""
    return best_precision("cpu" if resources.gpus == 0 else default_device())
