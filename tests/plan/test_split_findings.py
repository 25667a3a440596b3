"""What the plan refuses about a split, and what it passes on to the console, the report and the tables."""

import json
import shutil

import pytest

from study import Study
from study.analysis.caveats import marks
from study.analysis.results import collect_results
from study.errors import StudyError
from study.plan.plan import Plan
from study.report import formats
from study.report.contents import build_report
from study.report.tables import all_tables
from study.runner.display import describe
from tests.analysis.invented import LEAK, TWO_METHODS, invent, planned
from tests.support import write_class_folders, write_study


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """One training image is a copy of a test image."""
    root = tmp_path_factory.mktemp("published")
    write_class_folders(root / "train", ("clear", "spot", "stain"), per_class=9)
    write_class_folders(root / "test", per_class=3, seed=1)
    shutil.copy(root / "test/spot/spot-000.png", root / "train/spot/spot-000.png")
    return root


def test_what_was_left_out_reaches_the_console_and_the_report(published, tmp_path):
    study = Study.load(write_study(tmp_path / "study.yaml", published), out=tmp_path).prepare()
    study.save()
    results = collect_results(study.folder, Plan.load(study.folder))
    message = "Images left out of training and validation, as they share a group with the test set: 1."
    assert f"  Warning: {message}" in describe(study.plan, study.counts(study.watcher()))
    assert ("warning", message) in build_report(results).findings
    tested = results.splits["split"] == "test"
    assert (tested == results.splits["image"].str.startswith("test/")).all() and len(results.splits) == 2 * 32
    assert not results.summary["leaky"].any() and "test set lacks classes" in results.summary["caveats"][0]


def test_a_metric_that_the_test_set_cannot_give_is_refused(published, tmp_path):
    file = write_study(tmp_path / "study.yaml", published, select="auc_stain")
    with pytest.raises(StudyError, match=r"auc_stain, which is undefined on the test set.*stain 0.*another metric"):
        Study.load(file, out=tmp_path).prepare()


def test_a_pretraining_that_cannot_be_split_is_named(images, tmp_path):
    other = {"data": str(write_class_folders(tmp_path / "other", per_class=2, seed=1)), "params": {"weights": "none"}}
    file = write_study(tmp_path / "study.yaml", images, {"weights": "other"}, pretraining={"other": other})
    with pytest.raises(StudyError, match=r"In pretraining\.other: Too few"):
        Study.load(file, out=tmp_path).prepare()


@pytest.mark.parametrize(("split", "findings"), [("official", (LEAK,)), ("official", ()), ({}, (LEAK,))])
def test_the_official_splits_leak_is_in_every_table_and_format(tmp_path, split, findings):
    results = invent(tmp_path, data={"published": True, "findings": findings}, split=split, **TWO_METHODS)
    leaks = split == "official" and bool(findings)
    for frame in (results.trials, results.summary, results.comparisons):
        assert set(frame["leaky"]) == {leaks}
    for table in all_tables(results):
        for written in (formats.markdown, formats.latex, formats.table_csv):
            assert ("1,234 images have their patient in another set" in str(written(table))) == leaks


@pytest.mark.parametrize(
    ("is_published", "split", "weights", "expected"),
    [
        (True, {}, "none", "published sets pooled"),
        (True, "official", "none", ""),
        (False, {}, "start.safetensors", ""),
        (False, {}, "model/repeat-0.safetensors", "overlap not checked"),
    ],
)
def test_a_plan_of_format_1_gets_the_caveats_that_were_true_of_it(tmp_path, is_published, split, weights, expected):
    folder, plan = planned(tmp_path, data={"published": is_published}, split=split)
    old = plan.model_dump(mode="json", exclude={"unchecked_weights"}) | {"format": 1}
    old["data"]["findings"] = []
    for owner in (old["spec"], *old["cells"].values()):
        owner["params"]["weights"] = weights
    (folder.path / "plan.json").write_text(json.dumps(old))
    loaded = Plan.load(folder)
    assert marks(loaded, loaded.cells.values()) == expected
