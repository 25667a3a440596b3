import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study.config.sections import SplitSpec
from study.data.dataset import Dataset
from study.data.splits import make_split
from study.data.summary import DataSummary
from study.errors import StudyError

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def dataset(labels, groups=None, official=None, source=None):
    labels = np.asarray(labels)
    counts = labels.sum(0) if labels.ndim == 2 else np.bincount(labels)
    classes, groups = tuple("abcdefgh"[: len(counts)]), np.arange(len(labels)) if groups is None else groups
    named = dict(zip(classes, counts.tolist(), strict=True))
    summary = DataSummary("data", "", classes, None, labels.ndim == 2, len(labels), len(set(groups)), named)
    return Dataset(summary, pd.DataFrame({"group": groups, "official": official, "source": source}), labels, {})


@st.composite
def datasets(draw):
    """Each class has five to twelve groups of any size, and a few groups hold two classes."""
    sizes = draw(st.lists(st.lists(st.integers(1, 30), min_size=5, max_size=12), min_size=2, max_size=4))
    groups = [(label, size) for label, own in enumerate(sizes) for size in own]
    rows = [(label, group) for group, (label, size) in enumerate(groups) for _ in range(size)]
    rows += draw(st.lists(st.tuples(st.integers(0, len(sizes) - 1), st.integers(0, len(groups) - 1)), max_size=3))
    return dataset(*zip(*rows, strict=True))


RULES = st.sampled_from([SplitSpec(), SplitSpec(test=0.5, val=0.5), SplitSpec(test_per_class=3), SplitSpec(folds=4)])


@seeded
@given(datasets(), RULES, st.integers(0, 9), st.booleans())
def test_parts_hold_every_class_and_tear_no_group(data, spec, repeat, fixed):
    parts = list(vars(make_split(data, spec, "grouped", 0, repeat, fixed)).values())
    assert sorted(np.concatenate(parts)) == list(range(len(data.labels)))
    assert sum(data.cases["group"][part].nunique() for part in parts) == data.summary.groups
    assert all(set(data.labels[part]) == set(data.labels) for part in parts)
    assert all(map(np.array_equal, parts, vars(make_split(data, spec, "grouped", 0, repeat, fixed)).values()))


@seeded
@given(datasets(), st.integers(3, 5), st.sampled_from(["grouped", "by_image"]))
def test_each_image_is_tested_in_one_fold(data, folds, protocol):
    tests = [make_split(data, SplitSpec(folds=folds), protocol, 1, folds + fold).test for fold in range(folds)]
    assert sorted(np.concatenate(tests)) == list(range(len(data.labels)))
    if protocol == "by_image":
        assert np.ptp([np.bincount(data.labels[test]) for test in tests], axis=0).max() <= 1


@pytest.fixture(scope="module")
def large():
    groups = np.random.default_rng(0).integers(2000, size=5000)
    return dataset(np.digitize(groups, [200, 900]), groups)


def test_shares_and_counts_are_met(large):
    split = make_split(large, SplitSpec(test_per_class=100, val=0.25), "grouped", 0, 0)
    assert np.bincount(large.labels[split.test]).tolist() == [100] * 3
    np.testing.assert_allclose(np.bincount(large.labels[split.val]), (np.bincount(large.labels) - 100) / 4, atol=1)


@pytest.mark.parametrize("spec", [SplitSpec(), SplitSpec(test_per_class=100)])
def test_a_fixed_test_set_leaves_validation_to_change(large, spec):
    first, second = (make_split(large, spec, "grouped", 0, repeat, fixed_test=True) for repeat in (0, 1))
    assert np.array_equal(first.test, second.test) and not np.array_equal(first.val, second.val)
    assert not np.array_equal(first.test, make_split(large, spec, "grouped", 0, 1).test)


def test_training_fractions_are_nested_and_stratified(large):
    split = make_split(large, SplitSpec(), "grouped", 0, 0)
    quarter, half = (split.with_train_fraction(fraction, large, 0).train for fraction in (0.25, 0.5))
    assert set(quarter) < set(half) < set(split.train)
    np.testing.assert_allclose(np.bincount(large.labels[half]), np.bincount(large.labels[split.train]) / 2, atol=1)


def test_multi_label_data_is_stratified_by_each_finding():
    rng = np.random.default_rng(0)
    labels = (rng.random((3000, 4)) < [0.3, 0.1, 0.02, 0]).astype(np.uint8)
    labels[0, 3] = 1
    data = dataset(labels, np.arange(3000) // 2)
    split = make_split(data, SplitSpec(), "grouped", 0, 0)
    np.testing.assert_allclose(labels[split.test].sum(0), labels.sum(0) / 5, rtol=0.1, atol=2)
    assert 0 in split.with_train_fraction(0.5, data, 0).train


def test_official_splits_are_kept_with_their_leaks():
    spec, sides = SplitSpec.model_validate("official"), ["train"] * 8 + ["val"] * 2 + ["test"] * 2
    split = make_split(dataset([0, 1] * 6, [0] * 12, sides), spec, "grouped", 0, 3)
    assert [part.tolist() for part in vars(split).values()] == [list(range(8)), [8, 9], [10, 11]]
    carved = make_split(dataset([0, 1] * 6, None, ["train"] * 10 + ["test"] * 2), spec, "grouped", 0, 0)
    assert carved.test.tolist() == [10, 11] and len(carved.val) == 2


def test_a_held_out_source_shares_no_patient_with_training():
    data = dataset([0, 1] * 6, [*range(11), 0], source=["north"] * 10 + ["south"] * 2)
    split = make_split(data, SplitSpec(hold_out="south"), "grouped", 0, 0)
    assert split.test.tolist() == [10, 11] and sorted([*split.train, *split.val]) == list(range(1, 10))
    with pytest.raises(StudyError, match="did you mean 'south'"):
        make_split(data, SplitSpec(hold_out="sout"), "grouped", 0, 0)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (SplitSpec(), "at least 3 groups.*'b' has 2"),
        (SplitSpec(folds=7), "7 folds.*'a' has 6"),
        (SplitSpec(test_per_class=5), "'a' has only 6 images"),
        (SplitSpec(official=True), "has no split"),
        (SplitSpec(hold_out="x"), "names none"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(spec, cause):
    with pytest.raises(StudyError, match=cause):
        make_split(dataset([0] * 6 + [1] * 6, [0, 1, 2, 3, 4, 5, 6, 6, 6, 7, 7, 7]), spec, "grouped", 0, 0)
