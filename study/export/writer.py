"""Writes a study's chosen trials as a folder that is complete in itself, and contains no per-image data."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from study.analysis.results import Results
from study.analysis.temperature import fit_temperature
from study.analysis.trials import TrialResult
from study.base.source_code import copy_sources, file_name, own_sources, training_code
from study.config.params import find_method
from study.errors import StudyError
from study.export.card import model_card
from study.export.choice import choose_cell, choose_trials
from study.export.destination import drafting
from study.export.hounsfield import may_hold_hounsfield
from study.export.manifest import CARD, CODE, Manifest, Member, write_manifest
from study.store.records import NOTES_PREFIX
from trainables import Method
from trainables.engine.checks import BadOutput, checked_decisions
from trainables.engine.trained import TrainedNetwork, same_outputs
from trainables.prefixes import with_prefix

_CHECKED_IMAGES = 32
_LABEL_KEYS = {"rename", "columns", "readers", "table", "blank", "uncertain", "multilabel"}


def export_model(
    results: Results,
    to: str | Path,
    cell: str | None = None,
    repeat: int | None = None,
    ensemble: bool = False,
    overwrite: bool = False,
) -> Manifest:
    """Write a trained model to a folder, with its model card. `study export` does the same.

    Args:
        results: What `Study.run` returned.
        to: A new or empty folder.
        cell: The cell, as `axis=value,...` or by its name or id. By default, the best on validation.
        repeat: The repeat or fold. By default, the first that has finished; under folds, an ensemble of all folds.
        ensemble: Take every repeat, and combine their predictions.
        overwrite: Replace another model that is in the folder.

    Returns:
        The content of the model's `model.json`.

    Raises:
        StudyError: If the trials are not finished, or the folder holds something else.

    Example:
        >>> export_model(Study.load("mine.yaml").run(), "model", ensemble=True)
    """
    plan = results.plan
    chosen = choose_cell(results, cell)
    trials = choose_trials(results, chosen, repeat, ensemble)
    fit = plan.fits[trials[0].trial.fit]
    method = find_method(fit.method)
    sources = own_sources(method.__module__)
    manifest = Manifest(
        study=plan.name,
        cell=chosen.name,
        synthetic=plan.synthetic,
        method=fit.method,
        params=method.Config.from_params(chosen.params).params(),
        **fit.task,
        labels=plan.spec.data.model_dump(include=_LABEL_KEYS, exclude_defaults=True),
        members=[_member(trial, method) for trial in trials],
        code={name: file_name(name, path) for name, path in sources.items()},
        hounsfield=may_hold_hounsfield(results.cases["image"]),
    )
    with drafting(Path(to).expanduser().absolute(), overwrite) as draft:
        for member, trial in zip(manifest.members, trials, strict=True):
            weights, notes = _tensors(results, trial, method, manifest)
            _save(draft / member.weights_file, weights)
            _save(draft / member.notes_file, notes)
        copy_sources(sources, draft / CODE)
        (draft / CARD).write_text(model_card(manifest, results, chosen, trials, cell is None), encoding="utf-8")
        return write_manifest(draft, manifest)


def _member(result: TrialResult, method: type[Method]) -> Member:
    temperature = fit_temperature(result.scored["val"]) if method.gives_probabilities else None
    return Member(
        trial=result.trial.id, repeat=result.trial.repeat, threshold=result.threshold, temperature=temperature
    )


def _tensors(
    results: Results, trial: TrialResult, method: type[Method], manifest: Manifest
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """A trial's weights and notes, once they are seen to give its stored predictions."""
    store = results.folder.output.store
    fit = results.plan.fits[trial.trial.fit]
    weights = store.read("weights", fit.key)
    record = store.record(fit.key)
    if weights is None or record is None:
        raise StudyError(f"The weights of {fit.name} are missing or damaged; run the study to train it again.")
    config = method.Config.from_params(manifest.params)
    outputs = record.outputs["test"]
    test = trial.scored["test"]

    try:
        notes = method.exported_notes(config, record.notes)
    except ValueError as error:
        raise StudyError(f"A model must hold no patient data, and in {manifest.cell}, {error}.") from None
    try:
        scores, predicted = checked_decisions(method, config, manifest.task, outputs, notes)
        enough = np.allclose(scores, test.scores) and np.array_equal(predicted, test.predicted)
    except (KeyError, BadOutput):
        enough = False
    if not enough:
        raise StudyError(f"{fit.method} must return from exported_notes all that its decide needs of its notes.")

    try:
        network = TrainedNetwork(method, config, manifest.task, weights.arrays)
        unchanged = training_code(method) == fit.code or same_outputs(
            network.outputs(fit.case_pixels(store).of(test.cases[:_CHECKED_IMAGES])), outputs[:_CHECKED_IMAGES]
        )
    except (RuntimeError, FileNotFoundError):
        unchanged = False
    if not unchanged:
        raise StudyError(f"The code of {fit.method} has changed since {fit.name} was trained; run the study again.")
    return weights.arrays, {"probe": network.probe(), **with_prefix(NOTES_PREFIX, notes)}


def _save(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    path.write_bytes(save({name: np.asarray(value, order="C") for name, value in arrays.items()}))
