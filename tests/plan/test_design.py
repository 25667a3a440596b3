"""The default split and repeats, what a dry run says of them, and the model that folds give."""

import json

import numpy as np
import pytest

from study import Study, StudyError, export_model
from study.cli.dry_run import show_dry_run
from tests.analysis.simulated import Scenario
from tests.support import train_here, write_study


@pytest.mark.parametrize(
    ("scenario", "folds", "repeats"),
    [
        (Scenario(999), 5, 1),
        (Scenario(2997, per_patient=3), 5, 1),
        (Scenario(999, {"split": {"val": 0.1}}), 5, 1),
        (Scenario(1000), None, 3),
        (Scenario(9), None, 3),
        (Scenario(999, published=100), None, 3),
        (Scenario(999, {"repeats": 3}), None, 3),
        (Scenario(999, {"split": {"test": 0.2}}), None, 3),
        (Scenario(999, {"search": {"space": {"lr": [0.1, 0.2]}}}), None, 3),
    ],
)
def test_small_data_gets_five_folds_unless_the_study_or_the_data_says_otherwise(scenario, folds, repeats):
    spec = scenario.spec(scenario.dataset())
    assert (spec.split.folds, spec.repeats) == (folds, repeats)


@pytest.mark.parametrize("seed", range(5))
def test_every_image_is_trained_on_in_some_fold(seed):
    scenario = Scenario(999)
    splits = scenario.splits(scenario.dataset(), seed)
    assert len(np.unique(np.concatenate([split.train for split in splits]))) == 999
    assert [len(split.val) for split in splits] == pytest.approx([160] * 5, abs=2)


def load(images, home, **keys):
    return Study.load(
        write_study(home / "s.yaml", images, {"epochs": 1}, **{"repeats": None} | keys), out=home / "runs"
    )


def test_a_dry_run_says_what_the_design_can_detect(images, tmp_path, capsys):
    def dry_run(**keys):
        show_dry_run(load(images, tmp_path, **keys).prepare(), None, as_json=True)
        return json.loads(capsys.readouterr().out)

    default, grid = dry_run(), {"grid": {"lr": [0.1, 0.2, 0.3]}, "baseline": {"lr": 0.1}}
    assert default["trials"] == 5 and dry_run(repeats=2)["detectable"] is None
    assert 0.1 < default["detectable"] < min(dry_run(repeats=3)["detectable"], dry_run(**grid)["detectable"])


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [({"select": "patient_auc"}, "data.patient_pattern"), ({"analysis": {"patient_pooling": "max"}}, "data.positive")],
)
def test_scores_by_patient_that_the_data_cannot_give_are_refused(images, tmp_path, keys, remedy):
    with pytest.raises(StudyError, match=remedy):
        load(images, tmp_path, **keys).prepare()


@pytest.mark.slow
def test_folds_are_exported_together_with_their_cross_validated_score(images, tmp_path):
    results = train_here(load(images, tmp_path))
    assert [member.repeat for member in export_model(results, tmp_path / "all").members] == [0, 1, 2, 3, 4]
    card, row = (tmp_path / "all/model_card.md").read_text(), results.evaluation.query("metric == 'auc'").iloc[0]
    assert "| cross-validated |" in card and f"{row['value']:.3f} ({row['low']:.3f}–{row['high']:.3f})" in card
    assert [member.repeat for member in export_model(results, tmp_path / "one", repeat=3).members] == [3]
