"""A study, from its file to its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.analysis.checks import check_metrics, check_sections, with_whole_claims
from study.catalog import find_study, shipped_studies
from study.errors import StudyError
from study.folder import Output, StudyFolder
from study.grid import Point, check_baseline, check_names, expand
from study.inputs import data_root, load_datasets
from study.params import parameter_names
from study.planner import Planner
from study.pretraining import with_phantom_pretraining
from study.runner import Prepared, open_session
from study.search.arms import Arm, candidates, find_arms, is_complete
from study.search.journal import Journal
from study.search.phase import search_first
from study.search.space import probes
from study.sources import import_from
from study.spec import PHANTOMS, StudySpec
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
        out: str | Path | None = None,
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
        return cls.from_spec(spec, file, data, StudyFolder(Output.at(out), file.stem + "-demo" * demo), demo)

    @classmethod
    def from_spec(
        cls, spec: StudySpec, file: Path, data: str | Path | None, folder: StudyFolder, demo: bool
    ) -> "Study":
        """`spec` has its overrides already. Relative paths in it, and its own methods, lie beside `file`."""
        import_from(file.parent)
        return cls(spec, expand(spec), file, data, folder, demo)

    def planner(self) -> Planner:
        """Reads the data, in every view that a cell or a search may ask for."""
        spec, store, beside = self.spec, self.folder.output.store, self.file.parent
        points = [probe for point in self.points for probe in probes(point, spec)] if spec.search else self.points
        datasets = load_datasets(spec, [point.resolved for point in points], self.data, beside, store, self.demo)
        check_metrics(spec, datasets[None].summary.classes)
        return Planner(spec, datasets, store, beside)

    def prepare(self) -> Prepared:
        """Work out the fits. Trains nothing, and leaves earlier results as they are."""
        planner = self.planner()
        return self._plan(planner, find_arms(self.points, planner) if self.spec.search else [])

    def run(self, quiet: bool = False, address: str | None = None) -> "Results":
        """Do the fits that the store lacks. A failed trial raises nothing: see `Results.trials`."""
        prepared = self.prepare()
        with open_session(prepared, quiet, address) as session:
            if prepared.arms:
                search_first(self, prepared, session)
                prepared = self._plan(prepared.planner.fresh(), prepared.arms)
            return session.complete(prepared)

    def _plan(self, planner: Planner, arms: Sequence[Arm]) -> Prepared:
        """The cells of a search are known once it has run. Until then each arm stands in for its candidates."""
        points = self.points
        if arms and is_complete(arms, journal := Journal.load(self.folder)):
            points = candidates(arms, journal, planner)
        return Prepared(planner.plan(self.folder.name, points, self.demo), planner, self.folder, arms)
