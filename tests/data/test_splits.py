from dataclasses import replace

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


def dataset(labels, groups=None, official=None, source=None, patient=None):
    labels = np.asarray(labels)
    counts = labels.sum(0) if labels.ndim == 2 else np.bincount(labels)
    classes, groups = tuple("abcdefgh"[: len(counts)]), np.arange(len(labels)) if groups is None else groups
    named = dict(zip(classes, counts.tolist(), strict=True))
    summary = DataSummary("data", "", classes, None, labels.ndim == 2, len(labels), len(set(groups)), named)
    cases = {"image": [f"{row}.png" for row in range(len(labels))], "patient": patient, "group": groups}
    return Dataset(summary, pd.DataFrame(cases | {"official": official, "source": source}), labels, {})


def patients(labels, sizes):
    """A patient for each label, with that many images."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    return dataset(np.asarray(labels)[group], group, patient=[f"p{number}" for number in group])


def patients_in(data, rows, label):
    return data.cases["group"][rows[data.labels[rows] == label]].nunique()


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
    np.testing.assert_allclose(np.bincount(large.labels[split.val]), (np.bincount(large.labels) - 100) / 4, rtol=0.1)
    by_image = make_split(large, SplitSpec(), "by_image", 0, 0)
    np.testing.assert_allclose(np.bincount(large.labels[by_image.test]), np.bincount(large.labels) / 5, atol=0.5)


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_a_growing_dataset_keeps_its_test_set(seed, named):
    """The grown dataset also lists its images in another order, and numbers its groups anew."""
    rng = np.random.default_rng(seed)
    labels, sizes = rng.integers(2, size=420), rng.integers(1, 6, size=420)
    before, after = patients(labels[:400], sizes[:400]), patients(labels, sizes)
    order = rng.permutation(len(after.labels))
    cases = after.cases.iloc[order].reset_index(drop=True)
    after = replace(after, cases=cases.assign(group=pd.factorize(cases["group"])[0]), labels=after.labels[order])
    tests = []
    for data in (before, after):
        data = data if named else replace(data, cases=data.cases.assign(patient=None))
        tests.append(data.cases["image"][make_split(data, SplitSpec(), "grouped", seed, 1).test])
    assert tests[0].isin(tests[1]).mean() >= 0.9


def test_the_order_of_groups_is_the_same_in_every_release():
    """A change of the hash, here or in pandas, would give every user new test sets."""
    assert make_split(patients([0, 1] * 10, [1] * 20), SplitSpec(), "grouped", 0, 0).test.tolist() == [0, 1, 9, 10]


@pytest.mark.parametrize("repeat", range(5))
@pytest.mark.parametrize(("large", "expected"), [(1, [7, 2, 2]), (6, [10, 3, 3])])
def test_large_patients_do_not_crowd_out_the_others(repeat, large, expected):
    data = patients([0] * 30 + [1] * (10 + large), [1] * 40 + [150] * large)
    split = make_split(data, SplitSpec(), "grouped", 0, repeat)
    assert [patients_in(data, rows, 1) for rows in vars(split).values()] == expected


def test_a_count_of_test_images_leaves_small_patients_to_the_other_sets():
    data = patients([0] * 60 + [1] * 11, [1] * 70 + [150])
    split = make_split(data, SplitSpec(test_per_class=20), "grouped", 0, 0)
    assert patients_in(data, split.train, 1) >= 4


def test_folds_are_even_in_patients_and_in_images():
    rng = np.random.default_rng(0)
    data = patients(rng.integers(3, size=300), np.ceil(rng.lognormal(0.5, 0.9, 300)).astype(int))
    tests = [make_split(data, SplitSpec(folds=5), "grouped", 0, repeat).test for repeat in range(10)]
    np.testing.assert_allclose([len(test) for test in tests], len(data.labels) / 5, rtol=0.15)
    np.testing.assert_allclose([data.cases["group"][test].nunique() for test in tests], 60, rtol=0.15)
    assert max(np.isin(tests[0], other).mean() for other in tests[5:]) < 0.6


def test_a_large_patient_shares_a_fold_with_small_ones():
    data = patients([0] * 30 + [1] * 31, [1] * 60 + [150])
    tests = [make_split(data, SplitSpec(folds=5), "grouped", 0, fold).test for fold in range(5)]
    assert sorted(patients_in(data, test, 1) for test in tests) == [6, 6, 6, 6, 7]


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
