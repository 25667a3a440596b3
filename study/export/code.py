"""Carries a user's own method in the exported folder, and imports it from there."""

import importlib
import sys
from pathlib import Path

from study.errors import StudyError
from study.export.manifest import CODE, Manifest
from study.params import find_method
from study.sources import source_files
from trainables import Method

_OURS = ("study", "trainables")


def own_sources(method: type[Method]) -> dict[str, Path]:
    """The modules that `method` needs beyond medsweep and installed libraries, with the packages around them."""
    found: dict[str, Path] = {}
    wanted = {method.__module__}
    while True:
        sources = {name: path for name, path in source_files(*wanted).items() if name.partition(".")[0] not in _OURS}
        if sources == found:
            return dict(sorted(found.items()))
        found = sources
        wanted |= {name[:at] for name in found for at, letter in enumerate(name) if letter == "."}


def bundled_name(module: str, source: Path) -> str:
    return module.replace(".", "/") + ("/__init__.py" if source.name == "__init__.py" else ".py")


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
