"""Gathers the code that other machines need in order to train a study."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from study.base.source_code import copy_sources, own_sources


def copy_code(methods: Iterable[str], target: Path) -> None:
    """medsweep's own files go along, so that every node trains with the code that the plan was made for."""
    home = Path(__file__).parents[2]
    for package in ("study", "trainables", "dashboards", "search_spaces"):
        shutil.copytree(home / package, target / package, ignore=shutil.ignore_patterns("__pycache__"))
    copy_own_methods(methods, target)


def copy_own_methods(methods: Iterable[str], target: Path) -> None:
    """Lay out under `target`, ready to import, each `module:Class` and the user's other modules that it imports."""
    copy_sources(own_sources(*(method.partition(":")[0] for method in methods if ":" in method)), target)
