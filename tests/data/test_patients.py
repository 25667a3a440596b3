"""However the data is given, a patient stays one patient, and never becomes a class."""

import pytest

from study import StudyError
from tests.data.files import load, manifest, rows, texture, write_dicom, write_images


@pytest.mark.parametrize("path", ["", "labels.csv"])
@pytest.mark.parametrize("labels", ["abc", "012", "abb"])
def test_a_table_without_patients_takes_them_from_the_folders(tmp_path, path, labels):
    names = [f"{label}/{label}{patient}/{n}.png" for label in "abc" for patient in (1, 2) for n in (1, 2)]
    root = write_images(tmp_path / "data", names)
    lines = (f"{name},{labels['abc'.index(name[0])]}" for name in names)
    (root / "labels.csv").write_text("\n".join(["image,label", *lines]))
    assert [patient for *_, patient in rows(root / path, "patient")] == [name.split("/")[1] for name in names]


def test_a_blank_patient_cell_is_filled_from_the_same_patients_other_rows(tmp_path):
    for number, patient in enumerate(["12345", "12345", "678", "678"]):
        write_dicom(tmp_path / "data" / f"{number}.dcm", texture(number), PatientID=patient)
    (tmp_path / "data" / "labels.csv").write_text("image,label,patient\n0,a,P1\n1,a,\n2,b,P2\n3,b,P2")
    assert load(tmp_path / "data").cases["group"].tolist() == [0, 0, 1, 1]


def test_patient_folders_beside_an_unreadable_table_are_no_classes(tmp_path):
    root = write_images(tmp_path / "data", [f"p{patient}/{n}.png" for patient in range(12) for n in range(3)])
    (root / "metadata.csv").write_text("filename,grade\np0/0.png,high")
    with pytest.raises(StudyError, match="must have a column for the label"):
        manifest(root)


def test_a_slip_in_ignore_is_refused(tmp_path):
    root = write_images(tmp_path / "data", ["a/1.png", "b/1.png", "unsure/1.png"])
    with pytest.raises(StudyError, match="did you mean 'unsure'"):
        manifest(root, ignore=["unsur"])


def test_results_among_the_data_are_passed_over(tmp_path):
    root = write_images(tmp_path / "data", ["a/1.png", "b/1.png", "runs/mine/figure.png"])
    (root / "runs" / "store" / "splits").mkdir(parents=True)
    assert rows(root) == [("a/1.png", "a"), ("b/1.png", "b")]
