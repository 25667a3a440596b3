"""`Study`: the Python interface, which `study run` uses too."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from study.analysis.results import Results
from study.base.interpreter import require_supported_system
from study.base.source_code import import_from
from study.config.catalog import find_study, shipped_studies
from study.config.checks import check_sections, with_whole_claims
from study.config.grid import GridPoint, check_baseline, check_names, expand
from study.config.params import parameter_names
from study.config.pretraining import with_phantom_pretraining
from study.config.sections import PHANTOMS, StudySpec
from study.config.study_file import override, read_spec
from study.errors import StudyError
from study.plan.datasets import data_root, locate
from study.plan.planned import PlannedStudy, make_planner
from study.plan.planner import Planner
from study.runner.destination import check_destination
from study.runner.run import run_study
from study.search.cell_search import plan_study
from study.search.space import check_space, probes
from study.store.filesystem import is_remote
from study.store.output import Output, StudyFolder


@dataclass(frozen=True)
class Study:
    """A study whose names and values have been checked. Make one with `Study.load`.

    Example:
        >>> results = Study.load("mine.yaml", data="scans", overrides={"epochs": 2}).run()
        >>> results.summary
    """

    spec: StudySpec
    points: list[GridPoint]
    file: Path
    data: str | Path | None
    output: Output
    demo: bool

    @property
    def name(self) -> str:
        return f"{self.file.stem}-demo" if self.demo else self.file.stem

    @property
    def folder(self) -> StudyFolder:
        """Where the results go. It has the study's name, unless another file of that name has run there."""
        return self.output.folder_for(self.name, self.file)

    @classmethod
    def load(
        cls,
        study: str | Path,
        data: str | Path | None = None,
        out: str | Path | None = None,
        overrides: Mapping[str, Any] | None = None,
        demo: bool = False,
    ) -> "Study":
        """Read and check a study file. No image is read yet.

        Args:
            study: A YAML file, or the name of a shipped study.
            data: A folder, label table or address, in place of the study's own data.
            out: The output folder, on a disk or in a bucket. By default `$STUDY_OUT` or `runs`.
            overrides: What `--set` takes, such as `{"epochs": 2, "backbone": ["resnet18", "resnet50"]}`.
            demo: Run with a small budget on synthetic images.

        Returns:
            The study, ready to run.

        Raises:
            StudyError: If a name or a value is wrong.
        """
        require_supported_system()
        file = find_study(study)
        overrides = overrides or {}
        if demo and data is not None:
            raise StudyError("--demo runs on synthetic phantoms, so it cannot go with --data.")
        if data == "":
            raise StudyError("--data must name a folder or file, and is empty.")
        placed = data is not None or data_root() or {"data", "data.name"} & set(overrides)
        demo = demo or (file in shipped_studies().values() and not placed)
        import_from(file.parent)

        written = read_spec(file)
        if PHANTOMS in written.pretraining:
            raise StudyError(f"A pretraining cannot be called {PHANTOMS!r}, which demos use; rename it.")
        check_baseline(written)
        check_sections(written, parameter_names(written.methods()))
        written = with_whole_claims(written)
        spec = with_phantom_pretraining(override(written, written.demo, "demo")) if demo else written
        spec = override(spec, overrides, "--set")
        if "baseline" in {key.partition(".")[0] for key in overrides}:
            check_baseline(spec)
        check_names(spec, [*written.methods(), *spec.methods()])
        points = expand(spec)
        check_space(points, spec, written)
        return cls(spec, points, file, data, Output.at(out), demo)

    def run(self, quiet: bool = False, address: str | None = None) -> Results:
        """Train the fits that the store lacks, log them to MLflow, and write the tables and the report.

        Args:
            quiet: Print nothing.
            address: A Ray cluster, as `HOST:PORT` or `auto`. By default, the Ray that this process has joined, or
                `$RAY_ADDRESS`, or else a private Ray on this machine.

        Returns:
            The tables, as data frames. A failed trial raises nothing: see `Results.trials`.

        Raises:
            StudyError: If the data or the cluster cannot be used.
        """
        self._open_output()
        with self.output.in_use():
            return run_study(self.planner, self.output, self.name, self.file, quiet, address)

    def prepare(self) -> PlannedStudy:
        """Read the data and work out the fits. This trains nothing, and leaves earlier results as they are."""
        return plan_study(self.planner())

    def planner(self) -> Planner:
        """Read the data, with every preprocessing that a cell or a search may ask for."""
        self._open_output()
        import_from(self.file.parent)
        searched = [probe for point in self.points for probe in probes(point, self.spec)]
        return make_planner(self.spec, self.points, self.data, self.file.parent, self.folder, self.demo, searched)

    def _open_output(self) -> None:
        named = self.data or self.spec.data.name
        is_local = not (self.demo or is_remote(named) or (not self.data and is_remote(os.environ.get("STUDY_DATA"))))
        check_destination(self.folder, locate(self.spec.data.name, self.file.parent, self.data) if is_local else None)
        self.output.create()
