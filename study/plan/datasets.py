"""Finds and loads the data that a study's cells need."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from study.config.params import Settings
from study.config.pretraining import ancestors
from study.config.sections import DataSpec, StudySpec
from study.data.cohorts import load_cohort
from study.data.dataset import Dataset, load_dataset, without_duplicates
from study.data.phantoms.datasets import phantom_data
from study.errors import StudyError, suggestion
from study.store.entries import Store
from study.store.filesystem import Files, is_remote, local_copy
from trainables.view import View


def data_root() -> Path | None:
    """Where datasets are found by name, if the user has given any such place."""
    if variable := os.environ.get("STUDY_DATA"):
        return Path(variable).expanduser()
    return Path("data") if Path("data").is_dir() else None


def locate(name: str, folder: Path, given: str | Path | None = None, section: str | None = None) -> Path:
    """`given` if any; else `name` under the data root, or as a path from the study file's folder or from here.

    `section` is the key that names the data, unless it is the study's own.
    """
    if is_remote(given or name):
        return local_copy(str(given or name))
    if not given and is_remote(remote_root := os.environ.get("STUDY_DATA", "")) and not Path(name).exists():
        return local_copy(Files(remote_root).location_of(name))
    root = data_root()
    path = Path(given or name).expanduser()
    if given:
        places = [path]
    elif len(Path(name).parts) == 1 and root and not name.startswith(".") and not path.suffix:
        places = [root / path, *([] if os.environ.get("STUDY_DATA") else [folder / path])]
    else:
        places = [folder / path, path, (root or Path("data")) / path]
    for place in places:
        if place.exists():
            return place.absolute()
    wanted = places[0] if given or root else path
    nearby = (str(path) for path in wanted.parent.glob("[!.]*"))
    rule = "--data must name a folder or file that exists" if given else "The study's data must exist (or give --data)"
    if section:
        rule = f"The data of {section} must exist (set $STUDY_DATA, or --set {section}.name=PATH)"
    raise StudyError(f"{rule}, and {str(wanted)!r} does not{suggestion(wanted, nearby)}")


def load_datasets(
    spec: StudySpec, cells: Iterable[Settings], data: str | Path | None, folder: Path, store: Store, demo: bool
) -> dict[str | None, Dataset]:
    """The study's own data under None, and each pretraining's that is used under its name."""
    views: dict[str | None, set[View]] = defaultdict(set)
    for settings in cells:
        views[None].add(settings.config.view())
        for name, parent in ancestors(settings, spec):
            views[name].add(parent.config.view())

    sources: dict[str | None, tuple[DataSpec, Path]] = {}
    for used in views:
        wanted = spec.data if used is None else spec.pretraining[used].data
        if demo:
            sources[used] = phantom_data(wanted.phantom, store.pixel_cache)
        else:
            section = used and f"pretraining.{used}.data"
            sources[used] = wanted, locate(wanted.name, folder, None if used else data, section)
    datasets = {name: load_dataset(*source, views[name], store.pixel_cache) for name, source in sources.items()}

    # A backbone that has seen one of the study's images or patients in pretraining would leak them into the test score.
    own = datasets[None]
    findings = list(own.summary.findings)
    for name in sorted(filter(None, datasets)):
        findings += (
            replace(f, kind="skipped_in_pretraining") for f in datasets[name].summary.findings if f.kind == "skipped"
        )
        datasets[name], removed = without_duplicates(datasets[name], own, store.pixel_cache)
        findings.append(removed)
    return datasets | {None: replace(own, summary=replace(own.summary, findings=tuple(findings)))}


def load_cohorts(
    spec: StudySpec, datasets: dict[str | None, Dataset], folder: Path, store: Store
) -> dict[str, Dataset]:
    """The external cohorts by name. `datasets` are those of `load_datasets`."""
    pretrainings = [dataset for name, dataset in datasets.items() if name is not None]
    cohorts = {}
    for name, wanted in spec.external.items():
        root = locate(wanted.name, folder, section=f"external.{name}")
        try:
            cohorts[name] = load_cohort(wanted, root, datasets[None], pretrainings, store.pixel_cache)
        except StudyError as error:
            raise StudyError(f"In external.{name}: {error}") from None
    return cohorts
