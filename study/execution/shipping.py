"""Gathers the files of a study's own methods, for machines that lack them."""

from collections.abc import Iterable
from pathlib import Path

from study.sources import copy_sources, own_sources
from study.spec import StudySpec


def methods_of(spec: StudySpec) -> list[str]:
    pretrainings = (pretraining.params.get("method", "") for pretraining in spec.pretraining.values())
    return [str(method) for method in (*spec.methods(), *pretrainings)]


def copy_own_methods(methods: Iterable[str], target: Path) -> None:
    """Lay out under `target`, ready to import, each `module:Class` and the user's other modules that it imports."""
    copy_sources(own_sources(*(method.partition(":")[0] for method in methods if ":" in method)), target)
