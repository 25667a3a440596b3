"""Splits of a dataset that has training, validation and test sets of its own."""

import numpy as np
import pytest

from study.config.sections import SplitSpec
from study.data.splits import make_split
from study.data.splits.findings import split_findings
from study.errors import StudyError
from tests.data.test_splits import dataset, patients

LABELS = [0, 1] * 50
SIDES = ["train"] * 60 + ["val"] * 20 + ["test"] * 20
TEST = list(range(80, 100))


def joined(pairs):
    """A group for each image, but that each key of `pairs` is in its value's group."""
    return [pairs.get(row, row) for row in range(100)]


def split_of(data, spec=None, protocol="grouped", repeat=0):
    """The three sets as lists, and the count of each finding."""
    spec = SplitSpec.model_validate(spec or {})
    split = make_split(data, spec, protocol, 0, repeat)
    counts = {finding.kind: finding.count for finding in split_findings(data, spec, protocol, split)}
    return *(rows.tolist() for rows in vars(split).values()), counts


@pytest.mark.parametrize("repeat", [0, 3])
def test_the_published_test_set_is_kept_and_what_shares_a_group_with_it_is_left_out(repeat):
    data = dataset(LABELS, joined({0: 80, 1: 81, 2: 80, 60: 82, 61: 5}), SIDES)
    train, val, test, found = split_of(data, repeat=repeat)
    assert (train, val, test) == ([*range(3, 60), 61], list(range(62, 80)), TEST)
    assert found == {"published_test": 20, "split_left_out": 4, "val_moved": 1}


def test_by_image_has_the_same_test_set_and_leaves_nothing_out():
    train, val, test, found = split_of(dataset(LABELS, joined({0: 80}), SIDES), protocol="by_image")
    assert (len(train), len(val), test, found) == (60, 20, TEST, {"published_test": 20})


@pytest.mark.parametrize(("named", "cause"), [(True, "patients.*data.patient_pattern"), (False, "copies.*near_copies")])
def test_losing_over_a_third_of_a_class_stops_the_study(named, cause):
    def losing(count):
        groups = joined(dict.fromkeys(range(1, 2 * count, 2), 81))
        return dataset(LABELS, groups, SIDES, patient=list(map(str, groups)) if named else None)

    assert split_of(losing(13))[3]["split_left_out"] == 13
    with pytest.raises(StudyError, match=f"third of 'b'.*14 of its 40.*{cause}") as refusal:
        split_of(losing(14))
    assert "split: {test: 0.2}" in str(refusal.value)


@pytest.mark.parametrize(
    ("sides", "spec", "size"),
    [
        (SIDES, {"val": 0.5}, 40),
        (["train"] * 78 + ["val"] * 2 + ["test"] * 20, {}, 16),
        (["train", "val"] * 10 + ["train"] * 60 + ["test"] * 20, {}, 16),
    ],
    ids=["val is set", "too small", "one class"],
)
def test_a_validation_set_is_drawn_if_the_published_one_will_not_do(sides, spec, size):
    _, val, test, found = split_of(dataset(LABELS, None, sides), spec)
    assert test == TEST and np.bincount(np.array(LABELS)[val]).tolist() == [size / 2] * 2
    assert found["val_redrawn"] == sides.count("val")


@pytest.mark.parametrize(("other", "last"), [("train", "val"), ("train", "test"), (None, "test")])
def test_the_last_of_two_sets_is_the_test_set(other, last):
    train, val, test, found = split_of(dataset(LABELS, None, [other] * 80 + [last] * 20))
    assert (len(train), len(val), test) == (64, 16, TEST)
    assert found.get("unplaced_in_training") == (None if other else 80)


@pytest.mark.parametrize("sides", [["train"] * 100, ["test"] * 100, ["train"] * 50 + [None] * 50])
def test_one_published_set_is_no_split(sides):
    assert split_of(dataset(LABELS, None, sides)) == split_of(dataset(LABELS))


@pytest.mark.parametrize("rule", [{"test": 0.2}, {"test_per_class": 10}, {"folds": 5}, {"hold_out": "north"}])
def test_a_written_rule_pools_the_published_sets_and_says_so(rule):
    source = ["north"] * 20 + ["south"] * 80
    *sets, found = split_of(dataset(LABELS, None, SIDES, source), rule)
    assert (*sets, {}) == split_of(dataset(LABELS, None, None, source), rule)
    assert list(found) == ["published_pooled"]


@pytest.mark.parametrize(
    ("sides", "spec", "cause"),
    [
        (["train", "val"] * 10 + ["train"] * 60 + ["test"] * 20, "official", "validation set.*only 'b'; without"),
        (["train"] * 80 + ["train", "test"] * 10, "official", "test set.*only 'b'; `split"),
        (["train"] * 80 + ["train", "test"] * 10, {}, "test set.*only 'b'; `split"),
        (["train", "test"] * 40 + ["test"] * 20, {}, "training set has no image of 'b'; `split"),
    ],
)
def test_a_published_set_of_one_class_is_refused_with_the_remedy(sides, spec, cause):
    with pytest.raises(StudyError, match=cause):
        split_of(dataset(LABELS, None, sides), spec)


def test_a_held_out_source_that_lacks_a_class_is_reported():
    data = dataset(LABELS, joined({1: 0}), source=["north", "south"] * 10 + ["south"] * 80)
    assert split_of(data, {"hold_out": "north"})[3] == {"split_left_out": 1, "test_lacks_classes": 1}


def test_a_class_that_is_mostly_one_patient_is_reported():
    assert split_of(patients([0] * 30 + [1] * 11, [1] * 40 + [150]))[3] == {"dominant_group": 150}
