import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from study import Study
from study.report.write import write_results
from tests.analysis.invented import ODD, TWO_METHODS, invent
from tests.support import train_here, write_class_folders, write_study

SITES = [ODD[0]] * 70 + [ODD[1]] * 74 + ["secret-clinic"] * 6


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    data = {"columns": {"subgroup:site": SITES, "subgroup:sick": "ny"}}
    found = invent(tmp_path_factory.mktemp("subgroups"), data=data, split={"folds": 3}, repeats=1, **TWO_METHODS)
    write_results(found.folder, found)
    return found


def test_a_subgroup_is_scored_on_its_own_pooled_predictions(results):
    test = results.predictions.query("split == 'test'").merge(results.trials[["trial", "cell"]])
    test = test.merge(results.cases[["image", "subgroup:site"]])
    auc = results.evaluation.query("metric == 'auc'").set_index(["cell", "subgroup"])
    for cell in results.plan.cells:
        for site in ODD[:2]:
            own, row = test[(test["cell"] == cell) & (test["subgroup:site"] == site)], auc.loc[cell, f"site={site}"]
            assert row["value"] == pytest.approx(roc_auc_score(own["label"] == "spot", np.stack(own["scores"])[:, 1]))
            assert row["low"] < row["value"] < row["high"]
            assert (row["cases"], row["patients"]) == (2 * SITES.count(site), SITES.count(site))
    assert auc.loc[("majority-grouped", f"site={ODD[0]}"), "value"] == 0.5
    assert not results.evaluation.duplicated(["cell", "cohort", "subgroup", "metric"]).any()


def test_a_small_subgroup_says_so_and_is_named_nowhere(results):
    rare = results.evaluation.query("subgroup == 'site=rare values'")
    assert set(rare["patients"]) == {6} and rare[["value", "low", "high"]].isna().all(axis=None)
    assert set(rare["caveats"]) == {"too few patients to score"}
    table = pd.read_csv(results.folder.path / "subgroups.csv").set_index("subgroup")
    assert table.loc["site=rare values", "AUC"] == "too few patients to score"
    assert table.loc["sick=y", ["spot images", "AUC"]].tolist() == [150, "undefined"]
    shared = [path for path in results.folder.path.rglob("*.*") if path.suffix != ".parquet"]
    assert len(shared) > 30 and not any("secret-clinic" in path.read_text() for path in shared)


def test_a_column_that_only_the_cohort_has_divides_the_cohort(tmp_path, images):
    root = write_class_folders(tmp_path / "abroad", seed=1)
    files = sorted(root.glob("*/*.png"))
    rows = [f"{file.relative_to(root)},{file.parent.name},{31 + n % 24 * 2},Doe" for n, file in enumerate(files)]
    (root / "labels.csv").write_text("\n".join(["image,label,Age,surname", *rows]))
    keys = {"external": {"abroad": str(root)}, "analysis": {"subgroups": ["age"]}, "repeats": 1}
    results = train_here(
        Study.load(write_study(tmp_path / "a.yaml", images, {"epochs": 1}, **keys), out=tmp_path / "out")
    )
    found = results.evaluation.query("subgroup != ''")[["cohort", "subgroup", "cases"]].drop_duplicates()
    assert found.to_numpy().tolist() == [["abroad", "age=under 54", 24], ["abroad", "age=54 or more", 24]]
    assert set(results.evaluation.query("metric == 'scaled_brier'")["cohort"]) == {"test", "abroad"}
    assert not (pd.read_parquet(results.folder.path / "cohorts.parquet") == "Doe").any(axis=None)
