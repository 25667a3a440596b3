"""What the charts show, and which of them a study gets."""

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from study.api import Study
from study.report.charts.all_charts import all_charts
from study.report.gallery import gallery_sections
from tests.analysis.invented import TWO_METHODS, invent
from tests.support import train_here


def charts_of(results):
    return {chart.name: chart for chart in all_charts(results)}


def test_the_charts_agree_with_the_tables(tmp_path):
    results = invent(tmp_path, grid={"lr": [0.1, 0.001], **TWO_METHODS["grid"]}, baseline=TWO_METHODS["baseline"])
    charts, summary = charts_of(results), results.summary.set_index("cell_name")
    means = summary.pivot(index="lr", columns="method", values="test_accuracy_mean")

    (bars,), (trend,), (heat,) = (charts[name].panels for name in ("scores", "trend_1", "heat_map"))
    drawn = {bars.y.names[y]: x for series in bars.series for x, y in zip(series.x, series.y, strict=True)}
    assert drawn == summary["test_accuracy_mean"].to_dict()
    assert trend.x.log
    for series in trend.series:
        assert dict(zip(series.x, series.y, strict=True)) == pytest.approx(means[series.label].to_dict())
    np.testing.assert_allclose(heat.matrix.shades, means.loc[list(map(float, heat.y.names)), heat.x.names])

    for curve in charts["roc"].panels[0].series[1:]:
        assert np.trapezoid(curve.y, curve.x) == pytest.approx(summary.loc[curve.label, "test_auc_mean"], abs=0.005)
    for panel in charts["confusion"].panels:
        trials = results.trials.query("cell_name == @panel.title")["trial"]
        rows = results.predictions[results.predictions["trial"].isin(trials)].query("split == 'test'")
        assert panel.matrix.texts == confusion_matrix(rows["label"], rows["predicted"]).astype(str).tolist()


def test_a_trend_averages_only_the_repeats_that_all_its_cells_have(tmp_path):
    grid = {"lr": [0.1, 0.2], "flip": [True, False], **TWO_METHODS["grid"]}
    results = invent(
        tmp_path, lambda cell, *_: "pending" if cell.axes["flip"] and cell.axes["lr"] == 0.2 else 2, grid=grid
    )
    for series in charts_of(results)["trend_1"].panels[0].series:
        assert np.isnan(series.y).tolist() == [False, True]


def test_a_detectors_distances_fall_on_the_side_of_its_calls(tmp_path):
    overrides = {"model": "ce_bigan", "distance": ["kl", "js"], "repeats": 1, "steps": 2}
    results = train_here(Study.load("covid_ct_loss_distance", out=tmp_path, overrides=overrides, demo=True))
    charts = charts_of(results)
    assert len(charts["distances"].panels) == 2 and len(charts["densities"].panels) == 1
    panel = charts["distances"].panels[0]
    trial = results.trials.set_index("cell_name").loc[panel.title, "trial"]
    called = (results.predictions.query(f"trial == '{trial}' and split == 'test'")["predicted"] == "COVID-19").sum()
    edges, counts = np.array(panel.series[0].x), np.sum([series.y for series in panel.series[:2]], axis=0)
    assert counts[edges[1:] <= 1].sum() <= called <= counts[edges[:-1] <= 1].sum()
    assert [strip.title for strip in list(gallery_sections(results).values())[-1]][:2] == ["input", "reconstruction"]
