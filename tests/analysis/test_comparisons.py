"""Pairing, selection and the answer, on stores of invented outputs."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from study.analysis.selection import best_cell, choose
from study.config.grid import expand
from study.data.summary import Finding
from study.report.answer import answer
from study.report.charts.all_charts import all_charts
from study.report.tables import all_tables, pivot_table, summary_table
from tests.analysis.invented import LEAK, TWO_METHODS, auxcnn_wins, invent
from trainables import Method

DEPTHS = {"grid": {"backbone": ["resnet12", "resnet18"], **TWO_METHODS["grid"]}, "baseline": TWO_METHODS["baseline"]}


def test_a_comparison_can_be_recomputed_from_the_trials(tmp_path):
    results = invent(tmp_path, auxcnn_wins, repeats=6, **DEPTHS)
    scores = results.trials.pivot(index="repeat", columns=["backbone", "method"], values="test_accuracy")
    assert list(results.comparisons["cell_name"]) == ["resnet12 · auxcnn", "resnet18 · auxcnn"]
    for row in results.comparisons.itertuples():
        new, old = scores[row.backbone, "auxcnn"], scores[row.backbone, "classifier"]
        plain = stats.ttest_rel(new, old)
        assert row.difference == pytest.approx((new - old).mean())
        assert row.low < min(row.bootstrap_low, plain.confidence_interval().low) and row.p > 0.999 * plain.pvalue
        assert row.p_unpaired == pytest.approx(stats.ttest_ind(new, old).pvalue)
        assert 0 < row.bootstrap_low < row.difference < row.bootstrap_high
    assert results.comparisons["p_adjusted"].min() == pytest.approx(2 * results.comparisons["p"].min())
    assert answer(results)[0].startswith("auxcnn beats classifier on test accuracy in 2 of 2 comparisons")
    pivot = pivot_table(results)
    assert pivot.header == ["backbone", "classifier", "auxcnn"]
    low, high = results.summary[["test_accuracy_low", "test_accuracy_high"]].iloc[-1]
    assert pivot.rows[1][::2] == ["resnet18", f"{new.mean():.3f} ({low:.3f}–{high:.3f})*"]


def test_equal_arms_are_inconclusive_and_the_answer_says_what_was_detectable(tmp_path):
    results = invent(tmp_path, **TWO_METHODS)
    assert list(results.comparisons["verdict"]) == ["inconclusive"]
    first, second, _ = answer(results)
    assert first.startswith("auxcnn cannot be told apart from classifier")
    assert f"{results.comparisons['detectable'][0]:.3f}" in second and "repeats" not in second


@pytest.mark.parametrize(("repeats", "reason"), [(1, "one repeat"), (2, "two repeats")])
def test_too_few_repeats_of_a_random_fit_get_no_verdict(tmp_path, repeats, reason):
    results = invent(tmp_path, auxcnn_wins, repeats=repeats, **TWO_METHODS)
    row = results.comparisons.iloc[0]
    assert row["difference"] > 0.2 and row[["p", "p_adjusted", "low", "high"]].isna().all()
    assert answer(results)[0].startswith(f"There is no test ({reason})")
    assert (results.summary["test_accuracy_low"] < results.summary["test_accuracy_mean"]).all()


def test_equal_differences_get_a_test(tmp_path):
    results = invent(tmp_path, lambda cell, *_: 99 if cell.name == "auxcnn" else -99, **TWO_METHODS)
    assert results.comparisons["verdict"][0] == "better"


def test_a_deterministic_method_gets_a_test_from_one_repeat(tmp_path, monkeypatch):
    monkeypatch.setattr(Method, "is_deterministic", True)
    results = invent(tmp_path, auxcnn_wins, repeats=1, data={"published": True}, **TWO_METHODS)
    assert results.comparisons["verdict"][0] == "better"


def test_repeats_with_the_same_scores_count_as_deterministic(tmp_path):
    results = invent(tmp_path, auxcnn_wins, repeats=2, data={"published": True}, **TWO_METHODS)
    for trials in results.finished.values():
        trials[1].scored["test"] = trials[0].scored["test"]
    assert results.comparisons["verdict"][0] == "better"


def test_failed_and_pending_trials_are_counted_and_break_no_pair(tmp_path):
    missing = {("auxcnn", 0): "failed", ("classifier", 1): "pending"}
    results = invent(tmp_path, lambda cell, repeat, _: missing.get((cell.name, repeat), 2), repeats=5, **TWO_METHODS)
    scores = results.trials.pivot(index="repeat", columns="method", values="test_accuracy").loc[2:]
    assert results.summary[["n", "failed", "pending"]].to_numpy().tolist() == [[4, 0, 1], [4, 1, 0]]
    assert results.comparisons["n"][0] == 3
    assert results.comparisons["difference"][0] == pytest.approx((scores["auxcnn"] - scores["classifier"]).mean())
    assert [row[1] for row in summary_table(results).rows] == ["4 of 5", "4 of 5, 1 failed", ""]
    assert not results.complete and "1 failed and 1 pending" in answer(results)[-1]


def test_a_metric_that_is_undefined_in_one_repeat_has_no_mean_and_no_test(tmp_path):
    results = invent(tmp_path, select="precision", **TWO_METHODS)
    last = results.by_trial[results.plan.trials[-1].id]
    last.scored["test"].predicted[:] = 0
    last.metrics["test_precision"] = np.nan
    assert results.summary["test_precision_mean"].isna().tolist() == [False, True]
    assert summary_table(results, ["precision"]).rows[1][-1] == "undefined in 1"
    assert results.comparisons["verdict"][0] == "no test: undefined metric"


def test_the_best_cell_is_chosen_on_validation_and_quoted_by_repeat(tmp_path):
    def skill(cell, repeat, part):
        leads = (cell.name == "auxcnn") == (repeat > 0)
        return (9 if leads else 0) if part == "val" else (-99 if leads else 99)

    results = invent(tmp_path, skill, **TWO_METHODS)
    assert best_cell(results).name == "auxcnn"
    assert results.summary["test_accuracy_mean"][1] == pytest.approx(1 / 3)
    assert results.summary["leader"].tolist() == [False, True]
    assert [trial.metrics["test_accuracy"] for trial in choose(results, "grouped").trials.values()] == [0, 0, 0]


def test_one_lucky_repeat_does_not_beat_a_complete_cell(tmp_path):
    results = invent(tmp_path, lambda c, r, _: 1 if c.name == "classifier" else "failed" if r else 9, **TWO_METHODS)
    assert best_cell(results).name == "classifier"


def test_protocols_are_never_mixed(tmp_path):
    grid = {"protocol": ["by_image", "grouped"], **TWO_METHODS["grid"]}
    results = invent(
        tmp_path, lambda c, *_: 5 if "by_image" in c.name else 1, grid=grid, baseline=TWO_METHODS["baseline"]
    )
    pairs = results.comparisons[["baseline_name", "leaky"]].to_numpy().tolist()
    assert pairs == [["by_image · classifier", True], ["grouped · classifier", False]]
    assert best_cell(results).params["protocol"] == "grouped"
    assert "by_image" not in answer(results)[0] and "leaky" in answer(results)[-1]
    assert invent(tmp_path, grid=grid, baseline={"protocol": "grouped"}).comparisons.empty


@pytest.mark.parametrize(
    ("keys", "word"),
    [
        ({"synthetic": True}, "synthetic"),
        ({"params": {"protocol": "by_image"}}, "leaky"),
        ({"data": {"findings": (Finding("skipped", "warning", "Left out.", 7),)}}, "skipped"),
        ({"params": {"weights": "phantoms"}}, "phantom"),
        ({"data": {"findings": (Finding("no_patient", "note", "No ids.", 300),)}}, "patient ids"),
        ({"data": {"published": True}, "split": {"test": 0.2}}, "pooled"),
        ({"data": {"published": True, "findings": (LEAK,)}, "split": "official"}, "leaky"),
    ],
)
def test_a_caveat_is_on_every_table_and_chart(tmp_path, keys, word):
    keys = {"params": {}, **keys}
    weights = keys["params"].pop("weights", "none")
    results = invent(tmp_path, **DEPTHS, **keys)
    for cell in results.plan.cells.values():
        cell.params["weights"] = weights
    for frame in (results.trials, results.summary, results.comparisons, results.evaluation, results.predictions):
        assert frame["caveats"].str.contains(word).all()
    assert all(word in " ".join(table.caveats).lower() for table in all_tables(results))
    assert all(word in chart.marks for chart in all_charts(results))


@pytest.mark.parametrize("grid", [{}, {"method": ["auxcnn"], "lr": [0.1, 0.2]}, {"lr": [0.1, 0.2]}])
def test_a_baseline_that_is_gone_gives_no_comparison(tmp_path, grid):
    results = invent(tmp_path, params={"method": "auxcnn"}, grid=grid, baseline={"method": "classifier"})
    assert results.comparisons.empty and {"difference", "p", "p_adjusted"} <= set(results.comparisons)
    assert "test accuracy" in answer(results)[0]


def test_axes_may_mix_types_and_take_the_names_of_our_columns(tmp_path):
    arms = {"status": {"1": {"lr": 0.1}, "two": {"lr": 0.2}}, "n": {"x": {}}, "test_auc": {"y": {}}}
    results = invent(tmp_path, grid={**arms, "patience": [None, 3], "flip": [True, False]}, baseline={"status": 1})
    assert set(results.trials["status"]) == {"finished"} and set(results.trials["param_status"]) == {"1", "two"}
    assert set(results.summary["n"]) == {3} and len(results.comparisons) == 4
    for frame in (results.trials, results.summary, results.comparisons):
        frame.to_parquet(tmp_path / "frame.parquet")
        assert list(pd.read_parquet(tmp_path / "frame.parquet")["param_test_auc"].unique()) == ["y"]
    assert {"scores", "heat_map"} <= {chart.name for chart in all_charts(results)}


def test_a_search_is_compared_through_its_leading_candidates_and_keeps_its_trials_apart(tmp_path):
    def candidates(spec):
        return [
            dataclasses.replace(point.having({"lr": rank / 10}, spec), axes=point.axes | {"candidate": rank})
            for point in expand(spec)
            for rank in (1, 2)
        ]

    def skill(cell, repeat, part):
        leads = cell.name in ("classifier · candidate=1", "auxcnn · candidate=2")
        return 3 if leads == (part == "val") else 1

    search = {"space": {"lr": {"low": 0.01, "high": 1}}}
    results = invent(tmp_path, skill, points=candidates, search=search, **TWO_METHODS)
    tried = {
        "trial": ["a", "b"],
        "arm": "auxcnn",
        "number": [0, 1],
        "status": ["finished", "stopped"],
        "lr": [0.3, 0.4],
    }
    pd.DataFrame(tried | {"val_accuracy": 1.0, "steps_trained": 5}).to_parquet(results.folder.path / "search.parquet")
    importances = pd.DataFrame({"arm": ["auxcnn"], "parameter": "lr", "importance": 1.0})
    importances.to_parquet(results.folder.path / "search_importances.parquet")

    (row,) = results.compared
    assert (row.cell.name, row.baseline.name) == ("auxcnn · candidate=2", "classifier · candidate=1")
    assert results.has_one_test_set
    assert row.high - row.low > row.bootstrap_high - row.bootstrap_low
    explored = results.trials.query("phase == 'search'")
    assert explored[["method", "lr", "status"]].to_numpy().tolist() == [
        ["auxcnn", 0.3, "finished"],
        ["auxcnn", 0.4, "stopped"],
    ]
    assert explored["test_accuracy"].isna().all() and list(results.summary["n"]) == [3] * 4
    results.trials.to_parquet(tmp_path / "trials.parquet")
    assert {"search_history", "importances"} <= {chart.name for chart in all_charts(results)}
