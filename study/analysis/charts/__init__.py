"""Decides which charts fit a study, and computes what they show. `dashboards` draws them."""

from dashboards.content import Chart
from study.analysis.charts import grid, search, trials
from study.analysis.results import Results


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
        *grid.precision_recall(results),
        *trials.distances(results, shown),
        *grid.costs(results),
        *search.history(results),
        *search.importances(results),
    ]
