"""What a reader of the results should know about a split. Counts only, so it is safe to share."""

from collections.abc import Iterator

import numpy as np

from study.config.sections import SplitSpec
from study.data.dataset import Dataset
from study.data.splits.groups import Groups, class_members
from study.data.splits.published import has_rule, published_test, rows_in
from study.data.splits.rules import Split, default_test
from study.data.summary import Finding


def split_findings(dataset: Dataset, spec: SplitSpec, protocol: str, split: Split) -> Iterator[Finding]:
    """`split` is any one repeat's: what is found here holds for all."""
    images = len(dataset.labels)
    if side := default_test(dataset, spec):
        yield from _published(dataset, spec, side, split)
    elif has_rule(spec) and not spec.official and published_test(dataset.cases["official"].unique()):
        yield pooled_finding(images)
    if spec.leave_one_site_out:
        yield from _by_site(dataset)
        return
    if left_out := images - sum(map(len, vars(split).values())):
        message = f"Images left out of training and validation, as they share a group with the test set: {left_out:,}."
        yield Finding("split_left_out", "warning", message, left_out)
    if missing := Groups(dataset, protocol).missing_classes(split.test):
        message = f"The test set has no image of {', '.join(missing)}, so its scores cover only the other classes."
        yield Finding("test_lacks_classes", "warning", message, len(missing))
    if protocol != "by_image":
        yield from _dominant_groups(dataset)


def pooled_finding(images: int) -> Finding:
    message = (
        "The dataset's published sets were pooled and split anew, so these scores are not comparable with those on "
        "its own test set."
    )
    return Finding("published_pooled", "note", message, images)


def _published(dataset: Dataset, spec: SplitSpec, side: str, split: Split) -> Iterator[Finding]:
    which = "test set" if side == "test" else "validation set, as it has no test set"
    message = f"The test set is the dataset's own {which}: {len(split.test):,} images. A `split` rule overrules this."
    yield Finding("published_test", "note", message, len(split.test))
    if unplaced := int(dataset.cases["official"].isna().sum()):
        message = f"Images in no published set, which count as training images: {unplaced:,}."
        yield Finding("unplaced_in_training", "note", message, unplaced)
    if side != "test" or not len(val := rows_in(dataset, "val")):
        return
    if not np.isin(split.val, val).all():
        reason = "split.val is set" if "val" in spec.model_fields_set else "it is too small or lacks a class"
        message = f"The published validation set ({len(val):,} images) joins training and a new one is drawn: {reason}."
        yield Finding("val_redrawn", "note", message, len(val))
    elif moved := int(np.isin(val, split.train).sum()):
        message = f"Published validation images that are trained on, as they share a group with training: {moved:,}."
        yield Finding("val_moved", "note", message, moved)


def _by_site(dataset: Dataset) -> Iterator[Finding]:
    if unplaced := int(dataset.cases["source"].isna().sum()):
        message = f"Images with no source or site, which are never tested: {unplaced:,}."
        yield Finding("no_site", "warning", message, unplaced)


def _dominant_groups(dataset: Dataset) -> Iterator[Finding]:
    """No split can balance the images of a class that is mostly one group."""
    members, groups = class_members(dataset), dataset.cases["group"].to_numpy()
    for label, name in enumerate(() if dataset.summary.multilabel else dataset.summary.classes):
        sizes = np.unique(groups[members[:, label]], return_counts=True)[1]
        if 2 * sizes.max() > sizes.sum():
            message = (
                f"One of the {len(sizes):,} groups of {name} holds {sizes.max():,} of its {sizes.sum():,} images, so "
                "the sets cannot each have their share of that class's images."
            )
            yield Finding("dominant_group", "warning", message, int(sizes.max()))
