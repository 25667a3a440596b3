"""Any method as a trainable for the user's own `ray.tune.Tuner`."""

import contextlib
import json
import math
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock
from ray import tune

from study.analysis.metrics import metric_names
from study.analysis.trials import TrialReader
from study.api import Study
from study.atomic import write_text
from study.errors import StudyError
from study.fit import Fit
from study.folder import Output, StudyFolder
from study.grid import check_names
from study.params import find_method
from study.runner import Prepared
from study.spec import StudySpec
from study.studyfile import override
from study.worker import OnRound, do_fits
from trainables import Method

_SEVERAL_TRIALS = ("grid", "search", "repeats")


def as_trainable(
    method: str | type[Method], out: str | Path | None = None, **settings: Any
) -> Callable[[dict[str, Any]], None]:
    """A function for `tune.Tuner` that does one fit, or finds it in the store under `out`.

    `settings` and then the trial's config hold what `--set` would: `data`, `split`, `select`, `seed` and the
    method's parameters, and also `repeat`. Each round is reported with its losses and `val_<metric>`. The last
    report has the `val_<metric>` and `test_<metric>` of the epoch that validation chose.
    """
    name = method if isinstance(method, str) else f"{method.__module__}:{method.__qualname__}"
    if name.startswith("__main__:") or "<locals>" in name:
        raise StudyError(f"A method must be a top-level class in a module that workers can import, not {name!r}.")
    find_method(name)
    home, output = Path.cwd(), Output.at(out)
    imports = [str(Path(entry).absolute()) for entry in sys.path]

    def train(config: dict[str, Any]) -> None:
        sys.path.extend(entry for entry in imports if entry not in sys.path)
        given = {"method": name, **settings, **config}
        repeat = given.pop("repeat", 0)
        # Tune gives each trial a working directory of its own, but paths are meant from the user's.
        with contextlib.chdir(home):
            prepared = _study(given, repeat, home, output).prepare()
        _train(prepared, repeat)

    train.__name__ = name.rpartition(":")[2]
    return train


def _study(given: Mapping[str, Any], repeat: int, home: Path, output: Output) -> Study:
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
    return Study.from_spec(spec, home / "tune.yaml", None, StudyFolder(output, "tune"), False)


def _train(prepared: Prepared, repeat: int) -> None:
    plan, store = prepared.plan, prepared.folder.output.store
    trial = plan.trials[repeat]
    fit = plan.fits[trial.fit]
    # Tune refuses a report that lacks its metric, and some rounds have none.
    undefined = {f"val_{name}": math.nan for name in metric_names(plan.data.classes)}

    def report(row: dict[str, float]) -> None:
        # The last round waits for the chosen epoch's scores, or a scheduler would end the fit just short of its record.
        if row["step"] < fit.steps:
            tune.report(undefined | row)

    trained = _ensure(prepared, fit, report)
    result = TrialReader(store, plan).read(trial)
    record = store.read("records", fit.key)
    history = record.facts["history"] if record else []
    for row in [] if trained else history:
        report(row)
    last = history[-1] if history else {}
    tune.report(last | result.metrics | {"best_epoch": result.facts["epoch"], "cached": not trained})


def _ensure(prepared: Prepared, fit: Fit, on_round: OnRound | None = None) -> bool:
    """Whether the fit had to be trained. Trials that share a fit, or a pretraining, wait for one of them to do it."""
    output = prepared.folder.output
    store = output.store
    with FileLock(output.path / ".locks" / fit.key):
        write_text(output.tuned / f"{fit.key}.json", json.dumps(fit.needs))
        if store.read("records", fit.key):
            return False
        prepared.check([fit.key])
        if fit.start and fit.awaits:
            _ensure(prepared, prepared.plan.fits[fit.start])
        elif fit.start:
            prepared.planner.downloads[fit.start].fetch(store)
        cpus = tune.get_context().get_trial_resources().required_resources.get("CPU", 1)
        do_fits(store, [fit], max(int(cpus), 1), on_round)
        if store.read("records", fit.key) is None:
            progress = store.read("progress", fit.key)
            raise StudyError(f"{fit.name} failed: {progress.facts['error'] if progress else 'no cause was recorded'}")
    return True
