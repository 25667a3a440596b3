"""medsweep's platform. `Study.load(name).run()` trains a study and returns its tables.

There is one package per stage of a study. docs/architecture.md follows a fit through them.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from study.api import Study
    from study.data.images.decode import read_image
    from study.errors import StudyError
    from study.execution.as_trainable import as_trainable
    from study.export.model import Model
    from study.export.writer import export_model

__all__ = ["Model", "Study", "StudyError", "as_trainable", "export_model", "read_image"]

_HOMES = {
    "Model": "study.export.model",
    "Study": "study.api",
    "StudyError": "study.errors",
    "as_trainable": "study.execution.as_trainable",
    "export_model": "study.export.writer",
    "read_image": "study.data.images.decode",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` does not wait for PyTorch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'study' has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_HOMES[name]}:{name}")
