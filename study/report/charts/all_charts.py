"""The charts of a study, in the order of the report. Each function yields only those that apply."""

from dashboards.content import Chart
from study.analysis.results import Results
from study.report.charts import calibration, grid, search, trials


def all_charts(results: Results) -> list[Chart]:
    shown = trials.featured(results)
    return [
        *grid.bars(results),
        *grid.differences(results),
        *grid.trends(results),
        *grid.heat_map(results),
        *trials.learning_curves(results, shown),
        *trials.ranking_curves(results, shown),
        *trials.confusion(results),
        *calibration.calibration(results),
        *grid.precision_recall(results),
        *trials.distances(results, shown),
        *grid.costs(results),
        *search.history(results),
        *search.importances(results),
    ]
