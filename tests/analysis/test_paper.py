"""A paper's figures and claims beside ours."""

import pytest

from study.analysis.paper import differences, figures_beside, judge_claims
from study.config.checks import check_metrics, check_sections, with_whole_claims
from study.config.sections import PaperSpec, StudySpec
from study.errors import StudyError
from tests.analysis.invented import TWO_METHODS, auxcnn_wins, invent

AUX, PLAIN = {"method": "auxcnn"}, {"method": "classifier"}
GRID = {"backbone": ["resnet12", "resnet18"], **TWO_METHODS["grid"]}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """AuxCNN wins on ResNet18 alone."""

    def skill(cell, repeat, part):
        return auxcnn_wins(cell, repeat, part) if "resnet18" in cell.name else 0.3

    return invent(tmp_path_factory.mktemp("paper"), skill, repeats=8, grid=GRID, baseline=PLAIN)


def paper(**keys):
    return PaperSpec.model_validate({"title": "A paper", **keys})


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ({"cell": AUX | {"backbone": "resnet18"}, "beats": PLAIN}, "supported"),
        ({"cell": AUX | {"backbone": "resnet18"}, "beats": PLAIN, "metric": "auc_spot"}, "supported"),
        ({"cell": AUX, "beats": PLAIN}, "inconclusive"),
        ({"cell": PLAIN, "beats": AUX}, "contradicted"),
        ({"cell": AUX, "no_better_than": PLAIN}, "contradicted"),
        ({"cell": AUX | {"backbone": "resnet12"}, "no_better_than": PLAIN}, "inconclusive"),
        ({"cell": PLAIN | {"backbone": "resnet18"}, "no_better_than": AUX}, "supported"),
        ({"cell": PLAIN, "below": 0.9}, "supported"),
        ({"cell": PLAIN, "above": 0.9}, "contradicted"),
        ({"cell": {"backbone": "resnet50"}, "above": 0.1}, "no verdict"),
        ({"cell": AUX | {"backbone": ["resnet18", "resnet50"]}, "beats": PLAIN}, "inconclusive"),
        ({"cell": AUX, "above": 0.1, "metric": "f1_COVID-19"}, "no verdict"),
    ],
)
def test_verdicts(results, claim, verdict):
    assert [row.verdict for row in judge_claims(results, paper(claims=[{"text": "So.", **claim}]))] == [verdict]


def test_a_narrowed_run_cannot_support_a_claim_about_the_whole_grid(tmp_path):
    claims = {"title": "A paper", "claims": [{"text": "At each depth.", "cell": AUX, "beats": PLAIN}]}
    written = with_whole_claims(StudySpec.model_validate({"data": "x", "grid": GRID, "paper": claims}))
    narrowed = invent(tmp_path, auxcnn_wins, repeats=6, grid=GRID | {"backbone": ["resnet18"]})
    (row,) = judge_claims(narrowed, written.paper)
    assert row.verdict == "inconclusive" and row.reason.endswith("1 of this run's 1; not run: backbone=resnet12")


def test_a_demo_gets_no_verdict(tmp_path):
    demo = invent(tmp_path, auxcnn_wins, repeats=6, synthetic=True, **TWO_METHODS)
    assert judge_claims(demo, paper(claims=[{"text": "So.", "cell": AUX, "beats": PLAIN}]))[0].verdict == "no verdict"


def test_figures_stand_beside_our_scores_and_gains(results):
    cell, scores = AUX | {"backbone": "resnet18"}, {"scores": {"accuracy": 0.5}}
    figures = [{"cell": cell, **scores}, {"cell": cell, "over": PLAIN, **scores}, {"system": "Theirs", **scores}]
    own, gain, cited = figures_beside(results, paper(figures=figures))
    assert own.ours.mean == pytest.approx(results.summary["test_accuracy_mean"][3])
    assert gain.ours.mean == pytest.approx(results.comparisons["difference"][1])
    assert cited.cell is None


def test_a_second_limit_on_the_budget_is_a_difference(results):
    found = differences(results, paper(budget={"steps": 500}))
    assert "The budget differs: epochs is 20 here, and not set in the paper." in found


def test_differences_from_the_paper_are_named(results):
    assert not differences(results, paper(data={"name": "X", "images": 300}, budget={"epochs": 20}, protocol="grouped"))
    other = paper(data={"name": "X", "images": 900}, budget={"epochs": 200}, protocol="by_image")
    data, split, budget = differences(results, other)
    assert "300 images against 900" in data and "by_image" in split and "epochs is 20 here, and 200" in budget


@pytest.mark.parametrize(
    ("keys", "nearest"),
    [
        ({"claims": [{"text": "So.", "cell": {"methd": "auxcnn"}, "above": 0.5}]}, "method"),
        ({"claims": [{"text": "So.", "beats": {"method": "clasifier"}}]}, "classifier"),
        ({"claims": [{"text": "So.", "above": 0.5, "metric": "acuracy"}]}, "accuracy"),
        ({"figures": [{"scores": {"AUC": 0.5}}]}, "auc"),
        ({"budget": {"epoch": 3}}, "epochs"),
    ],
)
def test_a_wrong_name_is_refused_with_the_nearest(keys, nearest):
    spec = StudySpec.model_validate({"data": "x", "grid": GRID, "paper": {"title": "A paper", **keys}})
    with pytest.raises(StudyError, match=f"did you mean '{nearest}'"):
        check_sections(spec, ["epochs"])


def test_a_table_metric_of_an_unknown_class_is_refused():
    spec = StudySpec.model_validate({"data": "x", "analysis": {"metrics": ["f1_spots"]}})
    with pytest.raises(StudyError, match="did you mean 'f1_spot'"):
        check_metrics(spec, ("clear", "spot"))
