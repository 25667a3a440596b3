"""Refuses an output folder in which results would land in the data, or replace a user's files."""

import re
from pathlib import Path

from study.errors import StudyError
from study.store.output import StudyFolder
from study.store.result_files import HARDWARE, PLAN, PLAN_TABLES, SOURCE, TRIALS

# What can be in a study's folder before its plan is.
_FIRST_FILES = {*PLAN_TABLES, "optuna.db", "search.json", HARDWARE}
_LOG = re.compile(r"(ray|slurm-\d+)\.log")


def check_destination(folder: StudyFolder, data: Path | None) -> None:
    """`data` is where the study's data is on this machine, if it is."""
    out = folder.output.path.resolve()
    if data and data.is_dir() and out.is_relative_to(data.resolve()):
        is_part_of_data = _visible(out) and not (out / "store").is_dir()
        if out == data.resolve() or is_part_of_data:
            raise StudyError(f"Results cannot go among the data in {out}; give --out a folder of their own.")
    names = {name for name in _visible(folder.path) if not _LOG.fullmatch(name)}
    is_ours = SOURCE in names or (PLAN in names and names & {*PLAN_TABLES, TRIALS})
    if folder.path.is_file() or (names - _FIRST_FILES and not is_ours):
        raise StudyError(
            f"The results would go to {folder.path}, which holds other files; give another --out, or rename the "
            "study's file."
        )


def _visible(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("[!.]*")}
