import numpy as np
import pytest

from study import Study
from study.errors import StudyError
from tests.data.files import write_files, write_images
from tests.support import train_here, write_study

SITES = ["north"] * 24 + ["south"] * 24 + ["west"] * 20 + [""] * 4


def study(tmp_path, sites=SITES, **keys):
    """The site `west` has one class only. The first and the last of `south` are of a patient of `north`."""
    root = write_images(tmp_path / "data", [f"{n}.png" for n in range(len(sites))])
    rows = [
        f"{n}.png,{'a' if site == 'west' else 'ab'[n % 2]},p{0 if n in (24, 46) else n},{site}"
        for n, site in enumerate(sites)
    ]
    write_files(root, [], {"labels.csv": ["image,label,patient,hospital", *rows]})
    keys = {"split": "leave_one_site_out", "select": "auc"} | keys
    file = write_study(tmp_path / "sites.yaml", str(root), {"epochs": 1}, **keys)
    file.write_text("".join(line for line in file.read_text().splitlines(True) if not line.startswith("repeats")))
    return Study.load(file, out=tmp_path / "runs")


def test_each_site_is_tested_once_by_a_model_that_saw_none_of_its_patients(tmp_path):
    results = train_here(study(tmp_path))
    splits = results.splits.merge(results.cases[["image", "source", "patient"]])
    assert splits["repeat"].nunique() == 3
    for (_, own), site in zip(splits.groupby("repeat"), ["north", "south", "west"], strict=True):
        test, seen = own[own["split"] == "test"], own[own["split"] != "test"]
        assert test["source"].tolist() == [site] * SITES.count(site)
        assert not set(test["patient"]) & set(seen["patient"])
        assert seen["source"].isna().sum() == 4
    pooled = results.evaluation.query("metric == 'auc' and subgroup == ''").iloc[0]
    assert pooled["cases"] == 68
    assert np.isfinite(pooled[["value", "low", "high"]].astype(float)).all()
    assert {finding.kind: finding.count for finding in results.plan.data.findings}["no_site"] == 4


@pytest.mark.parametrize(
    ("sites", "keys", "message"),
    [
        (["north"] * 20, {}, "two sources or sites or more, and the data names 1"),
        (["north"] * 20 + ["west"] * 10, {}, "without the site 'north' there is no image of 'b'"),
        (SITES, {"split": {"leave_one_site_out": True, "folds": 5}}, "remove split.folds"),
        (SITES, {"split": {"leave_one_site_out": True, "test": 0.2}}, "only one of"),
        (SITES, {"search": {"space": {"weight_decay": [0, 0.1]}}}, "cannot go with"),
    ],
)
def test_what_cannot_be_divided_by_site_is_refused(tmp_path, sites, keys, message):
    with pytest.raises(StudyError, match=message):
        train_here(study(tmp_path, sites, **keys))
