import dataclasses
import json
import re
import shutil

import pytest

from study import Model, Study, StudyError, export_model
from study.analysis.results import collect_results
from study.store.output import Output, StudyFolder
from tests.support import train_here, write_study
from tests.trainables.test_methods import TINY


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_validation_chooses_whatever_the_test_set_says(results, tmp_path):
    def favouring(for_val):
        def rescored(result):
            chosen = results.plan.cells[result.trial.cell].axes["lr"] == for_val
            scores = {"val_accuracy": float(chosen), "test_accuracy": float(not chosen)}
            return dataclasses.replace(result, metrics=result.metrics | scores)

        return dataclasses.replace(results, by_trial={key: rescored(r) for key, r in results.by_trial.items()})

    for lr in (1e-9, 1e-3):
        manifest = export_model(favouring(lr), tmp_path / str(lr))
        assert (manifest.params["lr"], [member.repeat for member in manifest.members]) == (lr, [0])


@pytest.mark.parametrize("wanted", ["lr=1e-9", "lr=0.000000001", "method=classifier, lr = 1e-09", "id"])
def test_a_cell_can_be_named(results, tmp_path, wanted):
    wanted = next(iter(results.plan.cells)) if wanted == "id" else wanted
    manifest = export_model(results, tmp_path, cell=wanted, repeat=2)
    assert (manifest.params["lr"], manifest.members[0].repeat) == (1e-9, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell": "lr=0.002"}, "did you mean 'lr=0.001'"),
        ({"cell": "method=classifier"}, "matches 2"),
        ({"repeat": 3}, "from 0 to 2, not 3"),
        ({"repeat": 0, "ensemble": True}, "cannot go with"),
    ],
)
def test_refuses_a_wrong_choice_and_writes_nothing(results, tmp_path, options, message):
    with pytest.raises(StudyError, match=message):
        export_model(results, tmp_path / "model", **options)
    assert not list(tmp_path.iterdir())


def test_an_ensemble_needs_every_repeat(results, tmp_path):
    shutil.copytree(results.folder.output.path, tmp_path / "runs")
    folder, lost = StudyFolder(Output.at(tmp_path / "runs"), "spots"), results.plan.trials[0]
    folder.output.store.delete("records", lost.fit)
    partial = collect_results(folder, results.plan)
    with pytest.raises(StudyError, match="repeat 0 is pending"):
        export_model(partial, tmp_path / "model", cell=lost.cell, ensemble=True)
    assert export_model(partial, tmp_path / "model", cell=lost.cell).members[0].repeat == 1


def test_never_writes_into_another_folder(results, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    for target in (tmp_path, tmp_path / "thesis.tex"):
        with pytest.raises(StudyError, match="something else"):
            export_model(results, target, overwrite=True)
    (tmp_path / "model.json").write_text('{"format": "layers-model"}')
    with pytest.raises(StudyError, match="not medsweep's"):
        export_model(results, tmp_path, overwrite=True)
    assert sorted(contents(tmp_path)) == ["model.json", "thesis.tex"]


def test_replaces_another_model_only_when_told_and_keeps_the_users_files(results, model, tmp_path):
    target = shutil.copytree(model, tmp_path / "model")
    (target / "mine.txt").write_text("mine")
    before = contents(target)
    export_model(results, target)
    with pytest.raises(StudyError, match="--overwrite"):
        export_model(results, target, repeat=1)
    assert contents(target) == before
    manifest = export_model(results, target, repeat=1, overwrite=True)
    assert set(contents(target)) == {*manifest.files(), "mine.txt"}
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_refuses_weights_that_hold_each_training_image(images, tmp_path):
    params = {"method": "autoencoder", **TINY["autoencoder"], "architecture": "pb_cae", "density": "latent", "steps": 2}
    file = write_study(tmp_path / "latent.yaml", {"name": str(images), "positive": "spot"}, repeats=1)
    results = train_here(Study.load(file, out=tmp_path / "runs", overrides={"params": params}))
    with pytest.raises(StudyError, match="no patient data"):
        export_model(results, tmp_path / "model")


def test_refuses_a_newer_format(model, tmp_path):
    path = shutil.copytree(model, tmp_path / "model") / "model.json"
    path.write_text(json.dumps({"format": 3}))
    with pytest.raises(StudyError, match="newer medsweep"):
        Model.load(path.parent)


def test_the_card_gives_data_metrics_and_limits(results, model):
    card, member = (model / "model_card.md").read_text(), Model.load(model).manifest.members[0]
    trial = results.by_trial[member.trial]
    scores = (rf"{trial.metrics[f'{part}_accuracy']:.3f} \([\d.]+–[\d.]+\)" for part in ("val", "test"))
    assert re.search(r" \| ".join(["accuracy", *scores]), card)
    assert member.threshold == trial.threshold
    for text in ("| spot | 24 |", results.plan.data.fingerprint, "not a medical device", f"{trial.threshold:.4g}"):
        assert text in card


def test_the_card_leaves_a_metric_empty_that_one_repeat_lacks(results, tmp_path):
    def rescored(result):
        test = result.scored["test"]
        test = dataclasses.replace(test, labels=test.labels * result.trial.repeat)
        return dataclasses.replace(result, scored=result.scored | {"test": test})

    partial = dataclasses.replace(results, by_trial={key: rescored(r) for key, r in results.by_trial.items()})
    export_model(partial, tmp_path, ensemble=True)
    assert re.search(r"\| sensitivity \| [^|]* \|  \|", (tmp_path / "model_card.md").read_text())
