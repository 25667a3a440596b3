"""A study, from its file to its tables."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.analysis.checks import check_metrics, check_sections
from study.catalog import find_study, shipped_studies
from study.errors import StudyError
from study.folder import Output, StudyFolder
from study.grid import Point, check_baseline, check_names, expand
from study.inputs import data_root, load_datasets
from study.params import parameter_names
from study.planner import Planner
from study.pretraining import with_demo_weights, with_phantom_pretraining
from study.runner import Prepared, run_study
from study.spec import StudySpec
from study.studyfile import override, read_spec

if TYPE_CHECKING:
    from study.analysis.results import Results


@dataclass(frozen=True)
class Study:
    """A study whose names and values have been checked. `Study.load` makes one."""

    spec: StudySpec
    points: list[Point]
    file: Path
    data: str | Path | None
    folder: StudyFolder
    demo: bool

    @classmethod
    def load(
        cls,
        study: str | Path,
        data: str | Path | None = None,
        out: str | Path = "runs",
        overrides: Mapping[str, Any] | None = None,
        demo: bool = False,
    ) -> "Study":
        """The arguments are the command line's: `overrides` holds what `--set` would. Raises `StudyError`."""
        file, overrides = find_study(study), overrides or {}
        if demo and data is not None:
            raise StudyError("--demo runs on synthetic phantoms, so it cannot go with --data.")
        if data == "":
            raise StudyError("--data must name a folder or file, and is empty.")
        placed = data is not None or data_root() or {"data", "data.name"} & set(overrides)
        demo = demo or (file in shipped_studies().values() and not placed)
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))  # A study's own methods lie beside it.

        written = read_spec(file)
        check_baseline(written)
        check_sections(written, parameter_names(written.methods()))
        spec = with_phantom_pretraining(override(written, written.demo, "demo")) if demo else written
        spec = override(spec, overrides, "--set")
        if "baseline" in {key.partition(".")[0] for key in overrides}:
            check_baseline(spec)
        points = [replace(point, resolved=with_demo_weights(point.resolved, spec)) for point in expand(spec)]
        check_names(spec, [*written.methods(), *spec.methods()])
        folder = StudyFolder(Output.at(out), f"{file.stem}-demo" if demo else file.stem)
        return cls(spec, points, file, data, folder, demo)

    def prepare(self) -> Prepared:
        """Read the data and work out the fits. Trains nothing, and leaves earlier results as they are."""
        store, beside = self.folder.output.store, self.file.parent
        cells = [point.resolved for point in self.points]
        datasets = load_datasets(self.spec, cells, self.data, beside, store, self.demo)
        check_metrics(self.spec, datasets[None].summary.classes)
        planner = Planner(self.spec, datasets, store, beside)
        return Prepared(planner.plan(self.folder.name, self.points, self.demo), planner, self.folder)

    def run(self, quiet: bool = False) -> "Results":
        """Do the fits that the store lacks. A failed trial raises nothing: see `Results.trials`."""
        return run_study(self.prepare(), quiet)
