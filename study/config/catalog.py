"""Finds a study's file, by shipped name or by path."""

from importlib.resources import files
from pathlib import Path

from study.errors import StudyError, suggestion


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("search_spaces"))).glob("*.yaml"))}


def find_study(study: str | Path) -> Path:
    shipped, path = shipped_studies(), Path(study).expanduser()
    if str(study) in shipped:
        return shipped[str(study)]
    if path.is_file():
        return path.absolute()
    nearby = [*shipped, *map(str, path.parent.glob("*.y*ml"))]
    raise StudyError(f"A study must be a shipped name or a YAML file, not {str(study)!r}{suggestion(study, nearby)}")
