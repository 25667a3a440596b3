"""Imports a user's own method from the exported folder that carries it."""

import importlib
import sys
from pathlib import Path

from study.config.params import find_method
from study.errors import StudyError
from study.export.manifest import CODE, Manifest
from trainables import Method


def import_method(folder: Path, manifest: Manifest) -> type[Method]:
    """This runs the folder's code, if it has any."""
    for name, file in manifest.code.items():
        imported = getattr(sys.modules.get(name), "__file__", None)
        if imported and Path(imported).is_file() and Path(imported).read_bytes() != (folder / CODE / file).read_bytes():
            raise StudyError(
                f"This process has imported another version of {name}, {imported}; load {folder} in a new process."
            )
    if any(name not in sys.modules for name in manifest.code):
        sys.path.insert(0, str(folder / CODE))
        importlib.invalidate_caches()
    return find_method(manifest.method)
