"""Any method as a trainable for the user's own `ray.tune.Tuner`."""

import contextlib
import json
import math
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import ray
from ray import tune

from study.analysis.clinical import patient_codes
from study.analysis.trials import TrialReader
from study.base.atomic import write_text
from study.base.source_code import import_from
from study.config.grid import check_names, expand
from study.config.params import find_method
from study.config.sections import StudySpec
from study.config.study_file import override
from study.errors import StudyError
from study.execution.trial_config import worker_device
from study.plan.planned import PlannedStudy, make_planner
from study.store.output import Output, StudyFolder
from study.worker.in_process import ensure_fit
from trainables import Method
from trainables.engine.runtime import best_precision
from trainables.metrics import metric_names

_SEVERAL_TRIALS = ("grid", "search", "repeats")


def as_trainable(
    method: str | type[Method], out: str | Path | None = None, **settings: Any
) -> Callable[[dict[str, Any]], None]:
    """Make a trainable for your own `ray.tune.Tuner`. Each trial trains one fit, or finds it in the store.

    Args:
        method: A shipped method's name, `module:Class`, or a `Method` class from an importable module.
        out: The output folder, whose store is shared with studies. By default `$STUDY_OUT` or `runs`.
        **settings: What `--set` takes: `data`, `split`, `select`, `seed` and the method's parameters; also `repeat`.
            A trial's config overrides them.

    Returns:
        The function to give to the Tuner. It reports each validation round, with its losses and `val_<metric>`. The
        last report has `val_<metric>` and `test_<metric>` for the epoch that validation chose.

    Raises:
        StudyError: If the method cannot be imported by a worker.

    Example:
        >>> trainable = study.as_trainable("auxcnn", data="images", epochs=20)
        >>> tune.Tuner(trainable, param_space={"lr": tune.loguniform(1e-4, 1e-2)}).fit()
    """
    name = method if isinstance(method, str) else f"{method.__module__}:{method.__qualname__}"
    if name.startswith("__main__:") or "<locals>" in name:
        raise StudyError(f"A method must be a top-level class in a module that workers can import, not {name!r}.")
    find_method(name)
    home = Path.cwd()
    output = Output.at(out)
    output.create()
    location = output.location
    imports = [str(Path(entry).absolute()) for entry in sys.path]

    def train(config: dict[str, Any]) -> None:
        sys.path.extend(entry for entry in imports if entry not in sys.path)
        given = {"method": name, **settings, **config}
        repeat = given.pop("repeat", 0)
        spec = _spec(given, repeat)
        device = worker_device(bool(ray.get_gpu_ids()))
        import_from(home)
        # Tune gives each trial a working directory of its own, but paths are relative to the user's.
        with contextlib.chdir(home):
            planner = make_planner(spec, expand(spec), None, home, StudyFolder(Output(location), "tune"))
            planner = planner.with_precision(best_precision(device))
            planned = PlannedStudy(planner.plan(planner.points), planner)
        _train(planned, repeat, device)

    train.__name__ = name.rpartition(":")[2]
    return train


def _spec(given: Mapping[str, Any], repeat: int) -> StudySpec:
    if "data" not in given:
        raise StudyError("as_trainable needs data, as a keyword of its own or in the Tuner's param_space.")
    if not isinstance(repeat, int) or repeat < 0:
        raise StudyError(f"repeat must be a whole number from 0, not {repeat!r}.")
    for key, value in given.items():
        if key in _SEVERAL_TRIALS or (key not in StudySpec.model_fields and isinstance(value, list | dict)):
            raise StudyError(f"A Tune trial is one fit, so {key} cannot be {value!r}; use tune.grid_search.")
    if given.get("workers", 1) != 1:
        raise StudyError(
            f"A Tune trial is one process, so workers cannot be {given['workers']!r}; run a study for that."
        )
    plain = {key: str(value) if isinstance(value, Path) else value for key, value in given.items()}
    spec = override(StudySpec.model_validate({"data": "given below"}), plain, "the trial's config")
    spec = spec.model_copy(update={"repeats": repeat // (spec.split.folds or 1) + 1})
    check_names(spec, spec.methods())
    return spec


def _train(planned: PlannedStudy, repeat: int, device: str) -> None:
    plan, output = planned.plan, planned.folder.output
    trial = plan.trials[repeat]
    fit = plan.fits[trial.fit]
    for needed in plan.fits.values():
        write_text(output.tuned / f"{needed.key}.json", json.dumps(needed.needs))
    # Tune refuses a report that lacks its metric, and some rounds have none.
    undefined = {f"val_{name}": math.nan for name in (*metric_names(plan.data.classes), plan.spec.select)}

    def report(row: dict[str, float]) -> None:
        # The last round waits for the chosen epoch's scores, or a scheduler would end the fit just short of its record.
        if row["step"] < fit.steps:
            tune.report(undefined | row)

    cpus = tune.get_context().get_trial_resources().required_resources.get("CPU", 1)
    was_trained = ensure_fit(planned, fit.key, device, max(int(cpus), 1), report)
    patients = patient_codes(planned.planner.datasets[None].cases["patient"])
    result = TrialReader(output.store, plan, patients).read(trial)
    if (record := output.store.record(fit.key)) is None:
        raise StudyError(f"{fit.name} failed: {result.error or 'no cause was recorded'}")
    if not was_trained:
        for row in record.history:
            report(row)
    last = record.history[-1] if record.history else {}
    tune.report(last | result.metrics | {"best_epoch": record.epoch, "cached": not was_trained})
