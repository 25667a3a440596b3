import os
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study.config.sections import DataSpec
from study.data.dataset import load_dataset
from study.data.readers.covidx import parse_line
from study.data.readers.image_list import Row
from study.errors import StudyError
from tests.data.files import findings, load, manifest, rows, save, texture, write_dicom, write_files, write_images
from tests.support import real_data
from trainables.view import View


@pytest.mark.parametrize("form", ["{}/x.png", "{}/images/x.PNG", "set/v2/{}/x.png", "train/{}/x.png", "{}/png/x"])
def test_class_folders(tmp_path, form):
    names = [form.format(label) for label in "ab"]
    assert rows(write_images(tmp_path, names), "patient") == [(names[0], "a", None), (names[1], "b", None)]


def test_split_folders_give_the_official_split(tmp_path):
    write_images(tmp_path, ["w/Testing/a/1.png", "w/train/a/1.png", "w/train/b/1.png", "w/valid/A/1.png"])
    assert [row[1:] for row in rows(tmp_path, "official")] == [
        ("a", "test"),
        ("a", "train"),
        ("b", "train"),
        ("a", "val"),
    ]


def test_masks_and_hidden_files_are_left_out_and_counted(tmp_path):
    extras = ["a/masks/1.png", "b/1_mask.png", "b/1_mask_1.png", "a/._1.png", "__MACOSX/a/1.png"]
    found = manifest(write_images(tmp_path, ["a/images/1.png", "b/1.png", *extras]))
    assert [row.image for row in found.entries] == ["a/images/1.png", "b/1.png"]
    assert "masks: 3, hidden files: 2" in found.findings[0].message


def test_folders_of_one_dicom_patient_are_one_group(tmp_path):
    files = {"a/s1/1": "x", "a/s1/2": "", "a/s2/1": "y", "b/s3/1": "x", "b/s4/1": "z"}
    for seed, (name, patient) in enumerate(files.items()):
        write_dicom(tmp_path / "data" / name, texture(seed), PatientID=patient)
    assert load(tmp_path / "data").cases["group"].tolist() == [0, 0, 1, 0, 2]


def test_a_classs_only_patient_is_a_patient(tmp_path):
    write_images(tmp_path, ["a/p1/1.png", "a/p2/1.png", "b/p1/1.png", "b/p1/2.png", "c/c/1.png"])
    assert [row[2] for row in rows(tmp_path, "patient")] == ["p1", "p2", "p1", "p1", None]


def test_patients_come_from_folders_and_dicom_headers(tmp_path):
    write_images(tmp_path / "one", ["a/p1/1.png", "a/p1/2.png", "a/p2/1.png", "b/p3/1.png", "b/p4/1.png"])
    assert load(tmp_path / "one").cases["group"].tolist() == [0, 0, 1, 2, 3]
    for name, patients, groups in (("two", "xyxz", [0, 1, 0, 2]), ("anonymised", "xxxx", [0, 1, 2, 3])):
        for seed, patient in enumerate(patients):
            write_dicom(tmp_path / name / "ab"[seed // 2] / f"1.2.{seed}", texture(seed), PatientID=patient)
        assert load(tmp_path / name).cases["group"].tolist() == groups


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["s1/a/1.png", "s1/b/1.png", "s2/a/1.png", "s2/b/1.png"], "outer level"),
        (["T1/axial/1.png", "T1/coronal/1.png", "T2/axial/1.png", "T2/coronal/1.png"], "outer level"),
        (["train/a/1.png", "train/b/1.png", "copy/train/a/1.png"], "must lie alike"),
        (["1.png", "2.png"], "has neither"),
        (["a/1.png", "a/2.png"], "only 'a'"),
    ],
)
def test_unclear_folders_are_refused(tmp_path, names, cause):
    with pytest.raises(StudyError, match=cause):
        load(write_images(tmp_path / "data", names))


@pytest.mark.parametrize(
    "form",
    [
        "{p}/{c}/{n}.png",
        "fold_{n}/{c}/{p}/x.png",
        "hospital_{n}/{c}/{p}/x.png",
        "{n}00X/{c}/{p}/x.png",
        "{c}/{n}00X/{p}/x.png",
        "{c}/visit{n}/{p}/x.png",
        "fold{n}/40X/{c}/{p}/x.png",
        "{version} Images/{c}/{p}/x.png",
    ],
)
def test_levels_that_are_no_classes_are_passed_over(tmp_path, form):
    expected = {
        form.format(p=f"K{p}7", c=p % 2, n=n, version=version): (str(p % 2), f"K{p}7")
        for p in range(12)
        for n, version in enumerate(["Original", "Augmented"], 1)
    }
    assert {row[0]: row[1:] for row in rows(write_files(tmp_path, expected), "patient")} == expected


def test_the_study_tells_which_level_holds_the_classes(tmp_path):
    write_files(tmp_path, [f"{outer}/{inner}/1.png" for outer in ("north", "south") for inner in "ab"])
    for classes in (["north", "south"], ["a", "b"]):
        assert {row[1:] for row in rows(tmp_path, "patient", classes=classes)} == {(name, None) for name in classes}


def test_each_patients_kinds_of_image_are_no_classes(tmp_path):
    write_files(tmp_path, [f"K{p}7/{kind}/1.png" for p in range(12) for kind in ("CT", "PET")])
    with pytest.raises(StudyError, match="outer level"):
        manifest(tmp_path)


def test_a_copy_of_all_the_patients_folders_is_left_out(tmp_path):
    names = [f"{8000 + p}/{c}/1.png" for p in range(30) for c in "01"]
    shutil.copytree(write_files(tmp_path / "data", names), tmp_path / "copy")
    (tmp_path / "copy").rename(tmp_path / "data/archive")
    assert [image for image, _ in rows(tmp_path / "data")] == names


def test_a_test_sets_only_folder_is_no_class(tmp_path):
    found = manifest(write_files(tmp_path, ["train/a/1.png", "train/b/1.png", "test/unknown/1.png"]))
    assert [row.label for row in found.entries] == ["a", "b"] and "unlabelled" in {f.kind for f in found.findings}


def test_a_further_set_beside_the_published_ones_is_no_class(tmp_path):
    write_files(tmp_path, [f"{side}/{c}/1.png" for side in ("auto_test", "test", "train") for c in "ab"])
    assert [row[1:] for row in rows(tmp_path, "official")] == [(c, s) for s in ("test", "test", "train") for c in "ab"]


def test_images_to_predict_are_no_class(tmp_path):
    write_files(tmp_path, ["no/1.png", "pred/1.png", "yes/1.png"])
    assert [label for _, label in rows(tmp_path)] == ["no", "yes"]
    assert len(rows(tmp_path, classes=["no", "pred", "yes"])) == 3


def test_folders_of_masks_under_any_name(tmp_path):
    write_files(tmp_path, ["a/1.png", "b/2.png", "ManualMask/left/1.png", "rightMask/2.png"])
    assert rows(tmp_path) == [("a/1.png", "a"), ("b/2.png", "b")]


def test_links_are_followed_but_not_in_circles_or_into_results(tmp_path):
    root = write_images(tmp_path / "data", ["a/1.png", "../elsewhere/1.png", "runs/figures/plot.png"])
    (root / "b").symlink_to(tmp_path / "elsewhere")
    (root / "a" / "loop").symlink_to(root)
    (root / "runs" / "cache").mkdir()
    (tmp_path / "cache").symlink_to(root / "runs" / "cache")
    assert load(root).cases["image"].tolist() == ["a/1.png", "b/1.png"]


@pytest.mark.parametrize("out", ["runs", "a/runs", "a/deep/runs"])
def test_only_the_output_folder_is_passed_over(tmp_path, out):
    write_images(tmp_path, ["a/1.png", "b/1.png", f"{out}/study/figures/plot.png"])
    dataset = load_dataset(DataSpec(name="data"), tmp_path, (), tmp_path / out / "store" / "pixels")
    assert dataset.cases["image"].tolist() == ["a/1.png", "b/1.png"]


def test_a_class_folder_that_links_to_nothing_is_a_fault(tmp_path):
    (write_files(tmp_path, ["a/1.png", "b/1.png"]) / "c").symlink_to(tmp_path / "unmounted")
    assert [(fault.kind, fault.where) for fault in manifest(tmp_path).faults] == [("missing file", "c")]


def test_segmentations_are_masks(tmp_path):
    images = ["a/1.png", "a/left_seg.png", "b/2.jpg"]
    masks = ["a/1_segmentation.png", "a/1-mask.png", "b/2_Segmentation.png", "b/2_superpixels.png", "b/2_gt.png"]
    assert [image for image, _ in rows(write_files(tmp_path, images + masks))] == images


def test_a_folder_of_ground_truth_holds_masks_if_it_repeats_the_images_names(tmp_path):
    images = ["a/1.jpg", "b/2.jpg", "gt/3.png"]
    assert [image for image, _ in rows(write_files(tmp_path, [*images, "Ground Truth/a/1.png"]))] == images


def test_an_unlabelled_test_set_is_left_out_and_counted(tmp_path):
    found = manifest(write_files(tmp_path, ["train/a/1.png", "train/b/1.png", "test/1.png"]))
    assert [row.label for row in found.entries] == ["a", "b"] and not found.faults
    assert [(finding.kind, finding.count) for finding in found.findings] == [("unlabelled", 1)]


def test_stated_classes_may_lie_within_patients_folders(tmp_path):
    write_files(tmp_path, [f"{9000 + n}/{label}/1.png" for n in range(10) for label in "01"])
    with pytest.raises(StudyError, match=r"data\.classes"):
        manifest(tmp_path)
    found = rows(tmp_path, "patient", classes=["0", "1"])
    assert len(found) == 20 and all(image == f"{patient}/{label}/1.png" for image, label, patient in found)


def test_a_bar_in_a_folders_name_is_text(tmp_path):
    summary = load(write_images(tmp_path / "data", ["a|b/1.png", "c/1.png"])).summary
    assert (summary.classes, summary.multilabel) == (("a|b", "c"), False)


def test_a_class_called_valid_is_explained(tmp_path):
    (fault,) = manifest(write_files(tmp_path, ["valid/1.png", "invalid/1.png", "unsure/1.png"])).faults
    assert "read as the val set" in fault.cause


@pytest.mark.parametrize("has_table", [False, True])
def test_names_that_are_not_utf8_are_read(tmp_path, has_table):
    root = write_images(
        tmp_path / "data", map(os.fsdecode, [b"b\xe9nin/M\xfcller.png", b"malin/\x83\x81", b"malin/2.png"])
    )
    if has_table:
        (root / "labels.csv").write_text("image,label\nMüller,bénin\n2,malin", encoding="utf-8")
    dataset = load(root)
    assert dataset.cases["image"][0] == "bénin/Müller.png" and len(dataset.cases) == 3 - has_table
    assert dataset.summary.classes == ("bénin", "malin")
    save(root / os.fsdecode(b"b\xe9nin/M\xfcller.png"), texture(9))
    assert load(root).summary.fingerprint != dataset.summary.fingerprint


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        (["train_images", "test_images"], "only the sets"),
        (["ISIC_Training_Input", "ISIC_Test_Input"], "only the sets"),
        (["images_001", "images_002"], "parts of a download"),
        (["patient1", "patient2", "patient3"], "look like patients"),
        ([f"MRN{700100 + n}" for n in range(40)], "look like patients"),
        ([f"{n * 7919:x}-{n}" for n in range(12)], "look like patients"),
        ([f"{first}{second}son" for first in "ABCDEFGH" for second in "aeiouyrl"], "look like patients"),
    ],
)
def test_sets_and_patients_are_never_classes(tmp_path, folders, cause):
    write_files(tmp_path, [f"scans/{folder}/{n}.png" for folder in folders for n in range(2)])
    with pytest.raises(StudyError, match=cause):
        manifest(tmp_path)
    if cause != "only the sets":
        assert len(rows(tmp_path, classes=folders)) == 2 * len(folders)


@pytest.mark.parametrize(
    "classes",
    [["0", "1", "2"], ["case", "control"], ["test_negative", "test_positive"], [f"class_{n}" for n in range(12)]],
)
def test_classes_that_resemble_sets_or_patients(tmp_path, classes):
    assert {label for _, label in rows(write_files(tmp_path, [f"{name}/1.png" for name in classes]))} == set(classes)


def test_sets_with_longer_names_hold_class_folders(tmp_path):
    write_files(tmp_path, [f"seg_{side}/{label}/1.png" for side in ("test", "train") for label in "ab"])
    assert [row[1:] for row in rows(tmp_path, "official")] == [(c, side) for side in ("test", "train") for c in "ab"]


@pytest.mark.parametrize("names", [["a/1.png", "b/2.png"], ["test/a/1.png", "train/a/1.png", "train/b/2.png"]])
@pytest.mark.parametrize("copy", ["set/set", "set/again/inner", "set_copy"])
def test_class_folders_that_are_there_twice_count_once(tmp_path, names, copy):
    first = write_files(tmp_path / "first", names)
    once = [row[1:] for row in rows(first, "official")]
    for place in ("set", copy):
        shutil.copytree(first, tmp_path / "data" / place)
    assert [row[1:] for row in rows(tmp_path / "data", "official")] == once
    assert [finding.count for finding in manifest(tmp_path / "data").findings] == [len(names)]


def test_classes_are_renamed_only_as_stated(tmp_path):
    root = write_images(tmp_path / "data", ["COVID/1.png", "Normal/1.png", "Viral/1.png", "Other/1.png"])
    with pytest.raises(StudyError, match="not 'COVID-19'; did you mean 'COVID'"):
        load(root, positive="COVID-19")
    rename = {"COVID": "COVID-19", "Normal": "rest", "Viral": "rest", "absent": "x"}
    summary = load(root, rename=rename, ignore=["Other"], positive="COVID-19").summary
    assert (summary.counts, summary.positive) == ({"COVID-19": 1, "rest": 2}, 0)


def test_per_class_takes_a_balanced_subset(tmp_path):
    write_images(tmp_path, [f"{label}/{n}.png" for label, count in (("a", 9), ("b", 2)) for n in range(count)])
    assert [label for _, label in rows(tmp_path, per_class=3)] == list("aaabb")


WORD = st.text("abcXYZ019-_.()%é", min_size=1, max_size=8).filter(lambda word: "." not in word[-4:])


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(WORD, min_size=1, max_size=3), WORD, WORD, st.none() | WORD, st.sampled_from([" ", "  ", "\t"]))
def test_a_covidx_line_reads_back(patient, stem, label, source, gap):
    line = gap.join(filter(None, [*patient, f"{stem}.JPEG", label, source])) + " \r"
    assert parse_line(line) == Row(f"{stem}.JPEG", label, " ".join(patient), source=source)


def test_covidx(tmp_path):
    write_images(tmp_path, ["train/1.png", "train/2.png", "test/1.png"])
    (tmp_path / "train_COVIDx7A.txt").write_text("p1 1.png normal\r\n\r\nCOVID 2 2.png COVID-19 sirm\r\n")
    (tmp_path / "test_COVIDx7A.txt").write_text("p3 1.png pneumonia rsna")
    assert rows(tmp_path, "patient", "official", "source") == [
        ("test/1.png", "pneumonia", "p3", "test", "rsna"),
        ("train/1.png", "normal", "p1", "train", None),
        ("train/2.png", "COVID-19", "COVID 2", "train", "sirm"),
    ]
    assert manifest(tmp_path).positive == "COVID-19"
    (tmp_path / "train_COVIDx9B.txt").write_text("p1 1.png negative a\np2 2.png positive a")
    with pytest.raises(StudyError, match="one version"):
        manifest(tmp_path)
    assert manifest(tmp_path, table="*9B.txt").positive == "positive"


def test_a_stray_covidx_label_is_a_fault_however_common(tmp_path):
    labels = ["normal", "pneumonia", "COVID-19", "positive"] * 3
    lines = [f"p{n} {n}.png {label} ward" for n, label in enumerate(labels)]
    found = manifest(write_files(tmp_path, [f"{n}.png" for n in range(12)], {"train.txt": lines}))
    assert [fault.kind for fault in found.faults] == ["unknown label"] * 3 and found.positive == "COVID-19"


def test_covidx_ct_is_cut_to_its_boxes(tmp_path):
    root, view = tmp_path / "data", View(image_size=16)
    names = ["NCP_1_5_0001.png", "NCP_1_6_0001.png", "Normal_2_7_0001.png"]
    for seed, name in enumerate(names):
        save(root / "2A_images" / name, texture(seed))
    (root / "val_COVIDx_CT-2A.txt").write_text(
        "".join(f"{n} {c} 4 8 20 24\n" for n, c in zip(names, "220", strict=True))
    )
    dataset = load(root, [view])
    assert dataset.summary.counts == {"COVID-19": 2, "normal": 1} and dataset.summary.groups == 2
    stored = np.load(tmp_path / "cache" / f"{dataset.pixels[view].key}.npy")
    np.testing.assert_array_equal(stored[0, 0], texture(0)[8:24, 4:20])


def test_every_published_covidx_line_parses():
    for file in real_data("covidx_labels").glob("*.txt"):
        labels = {parse_line(line).label for line in file.read_text().splitlines()}
        assert labels in ({"normal", "pneumonia", "COVID-19"}, {"negative", "positive"})


def test_chestxray14(tmp_path):
    root = write_images(tmp_path / "data", [f"images_00{n}/images/{n}.png" for n in (1, 2, 3)])
    head = "Image Index,Finding Labels,Patient ID,OriginalImage[Width,Height]\n"
    (root / "Data_Entry_2017.csv").write_text(head + "1.png,Mass|Edema,7,1,1\n2.png,No Finding,7,1,1\n3.png,Mass,8,1,1")
    (root / "BBox_List_2017.csv").write_text("Image Index,Label\n1.png,Mass")
    (root / "train_val_list.txt").write_text("1.png\n2.png")
    (root / "test_list.txt").write_text("3.png")
    dataset = load(root)
    assert dataset.summary.classes == ("Edema", "Mass") and dataset.labels.tolist() == [[1, 1], [0, 0], [0, 1]]
    assert dataset.cases["official"].tolist() == ["train", "train", "test"] and dataset.summary.groups == 2


def write_npz(path, images, labels):
    np.savez(path, **{f"{s}_{k}": v for s in ("train", "test") for k, v in (("images", images), ("labels", labels))})
    return path


@pytest.mark.parametrize("order", ["C", "F"])
def test_medmnist(tmp_path, order):
    images, view = np.array([texture(seed, 28) for seed in range(3)], order=order), View(image_size=28)
    dataset = load(write_npz(tmp_path / "breastmnist_28.npz", images, [[0], [1], [1]]), [view])
    assert dataset.summary.counts == {"malignant": 2, "normal, benign": 4} and dataset.summary.positive == 0
    np.testing.assert_array_equal(np.load(tmp_path / "cache" / f"{dataset.pixels[view].key}.npy")[3:, 0], images)
    assert findings(dataset)["split_overlap_duplicates"].count == 6


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (np.zeros((2, 8, 8, 8)), [0, 1], "not volumes"),
        (np.zeros((2, 8, 8)), np.array([0, {}]), "allow_pickle=False"),
        (np.zeros((2, 8, 8), object), [0, 1], "pickles are never loaded"),
        (np.zeros((2, 8, 8)), [0], "label for each"),
    ],
)
def test_bad_archives_are_refused(tmp_path, images, labels, cause):
    with pytest.raises(StudyError, match=cause):
        load(write_npz(tmp_path / "a.npz", images, labels))


def test_lidc_labels_slices_by_their_readers(tmp_path):
    def nodule(z, points):
        region = f"<roi><imageZposition>{z}</imageZposition>{'<edgeMap/>' * points}</roi>"
        return f"<unblindedReadNodule>{region}</unblindedReadNodule>"

    readers = [nodule(0, 4) + nodule(1, 4) + nodule(1, 4), nodule(0, 4) + nodule(1, 4), nodule(0, 4) + nodule(2, 1)]
    sessions = "".join(f"<readingSession>{marks}</readingSession>" for marks in readers)
    header = "<ResponseHeader><SeriesInstanceUid>1.1</SeriesInstanceUid></ResponseHeader>"
    (tmp_path / "1.xml").write_text(f'<LidcReadMessage xmlns="http://www.nih.gov">{header}{sessions}</LidcReadMessage>')
    (tmp_path / "radiograph.xml").write_text("<IdriReadMessage/>")
    for z, (series, modality) in enumerate([("1.1", "CT")] * 4 + [("1.2", "DX"), ("1.3", "CT")]):
        tags = {"SeriesInstanceUID": series, "Modality": modality, "ImagePositionPatient": [0, 0, z], "PatientID": "p"}
        write_dicom(tmp_path / f"{z}.dcm", texture(z), **tags)
    found = manifest(tmp_path)
    assert [row[:3] for row in found.entries] == [("0.dcm", "nodule", "p"), ("3.dcm", "non-nodule", "p")]
    assert [(fault.kind, fault.where) for fault in found.faults] == [("blank label", "5.dcm")]
    assert [row.label for row in manifest(tmp_path, readers=2).entries] == ["nodule", "nodule", "non-nodule"]


def test_the_public_lidc_slices():
    assert manifest(real_data("lidc")).rows["label"].value_counts().to_dict() == {"non-nodule": 15, "nodule": 10}
