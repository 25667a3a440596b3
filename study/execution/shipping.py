"""Gathers the files of a study's own methods, for machines that lack them."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from study.sources import source_files
from study.spec import StudySpec


def methods_of(spec: StudySpec) -> list[str]:
    pretrainings = (pretraining.params.get("method", "") for pretraining in spec.pretraining.values())
    return [str(method) for method in (*spec.methods(), *pretrainings)]


def copy_own_methods(methods: Iterable[str], target: Path) -> None:
    """Lay out under `target`, ready to import, each `module:Class` and the user's other modules that it imports."""
    modules = {method.partition(":")[0] for method in methods if ":" in method}
    while True:
        files = {n: p for n, p in source_files(*modules).items() if n.partition(".")[0] not in ("study", "trainables")}
        # Importing a module runs its packages too, and all that they import.
        if not (packages := {name.rpartition(".")[0] for name in files} - modules - {""}):
            break
        modules |= packages
    for name, path in files.items():
        place = target.joinpath(*name.split("."))
        place = place / path.name if path.name == "__init__.py" else place.with_suffix(".py")
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, place)
