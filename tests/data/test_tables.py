import openpyxl
import pandas as pd
import pytest

from study.data.faults import FaultyData
from study.errors import StudyError
from tests.data.files import findings, load, manifest, rows, write_files, write_images

CLEAN = "image,label,patient\nx/001.png,ill,007\nx/002.png,ill,7\ny/é 3.png,well,08\n"
EXPECTED = [("x/001.png", "ill", "007"), ("x/002.png", "ill", "7"), ("y/é 3.png", "well", "08")]


@pytest.fixture
def root(tmp_path):
    return write_images(tmp_path / "data", [row[0] for row in EXPECTED])


def table(root, text, name="labels.csv"):
    (root / name).write_bytes(text.encode())
    return root


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "excel": "\ufeffsep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "headings": CLEAN.replace("image,label,patient", "File Name,DIAGNOSIS,Patient_ID"),
    "patient code": CLEAN.replace("patient", "Patient code"),
    "short headings": CLEAN.replace("patient", "PatID"),
    "spaces": CLEAN.replace(",", " ,  ").replace("\n", " \n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": "Image list, second reading; 2021\n\n" + CLEAN,
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    "windows": CLEAN.replace("x/", "C:\\Study\\X\\").replace("y/", ".\\y\\"),
    "ids": CLEAN.replace("x/", "").replace(".png", ""),
    "case": CLEAN.replace("001.png,ill", "001.PNG,ILL"),
    "decomposed": CLEAN.replace("é", "e\u0301"),
    "twice": CLEAN + CLEAN,
}


@pytest.mark.parametrize("form", SAVED)
def test_tables_as_people_save_them(root, form):
    assert rows(table(root, SAVED[form]), "patient") == EXPECTED
    assert rows(root / "labels.csv", "patient") == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("label", ["µ", "5 µm", "bénin", "±²³½", "“x” – y…", "a"])
def test_short_tables_in_each_encoding(tmp_path, encoding, label):
    root = write_files(tmp_path, ["1.png"])
    (root / "labels.csv").write_bytes(f"image,label\r\n1,{label}\r\n".encode(encoding))
    assert rows(root) == [("1.png", label)]


def test_an_accent_is_one_letter_however_it_is_stored(root):
    table(root, "image,label,patient\n001,bénin,Zoé\n002,be\u0301nin,Zoe\u0301\né 3,malin,Al")
    assert [row[1:] for row in rows(root, "patient")] == [("bénin", "Zoé"), ("bénin", "Zoé"), ("malin", "Al")]


def test_workbooks_and_parquet(root):
    frame = pd.DataFrame(EXPECTED, columns=["image", "label", "patient"])
    frame.to_parquet(root / "a.parquet")
    frame.assign(patient=["007", 7, "08"]).to_excel(root / "a.xlsx", startrow=2, startcol=1, index=False)
    assert rows(root / "a.parquet", "patient") == rows(root, "patient", table="a.xlsx") == EXPECTED
    frame.assign(label="other").to_parquet(root / "a.parquet")
    with pytest.raises(StudyError, match=r"name one as data\.table"):
        manifest(root)


def test_a_merged_cell_counts_for_each_of_its_rows(root):
    book = openpyxl.Workbook()
    for row in [("image", "label", "patient"), *EXPECTED]:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(root / "labels.xlsx")
    assert [row[2] for row in rows(root, "patient")] == ["007", "007", "08"]


def test_columns_can_be_named(root):
    table(root, "scan,grade,who,ward\n" + CLEAN.partition("\n")[2].replace("\n", ",w\n"))
    columns = {"image": "scan", "label": "grade", "patient": "who", "source": "ward"}
    assert rows(root, "patient", "source", columns=columns) == [(*row, "w") for row in EXPECTED]
    with pytest.raises(StudyError, match="not 'grad'; did you mean 'grade'"):
        manifest(root, columns=columns | {"label": "grad"})


def test_columns_of_ticks_are_multi_label(root):
    table(root, "image,Mass,Edema\n001,1,1.0\n002,0,0\né 3,1,0")
    assert load(root, columns={"label": ["Mass", "Edema"]}).labels.tolist() == [[1, 1], [0, 0], [0, 1]]


def test_a_table_a_split(root):
    table(table(root, "image,label\n001,a\n002,b", "train.csv"), "image,label\né 3,a", "test.csv")
    assert [row[2] for row in rows(root, "official")] == ["train", "train", "test"]


def test_a_table_of_patients_joins_the_folders_labels(root):
    table(root, "file,subject\n001,p\n002,P\né 3,unknown", "metadata.csv")
    assert [row[1:] for row in rows(root, "patient")] == [("x", "p"), ("x", "p"), ("y", None)]


def test_a_table_without_patients_keeps_the_folders_patients(tmp_path):
    names = ["ill/p1/1.png", "ill/p1/2.png", "ill/p2/1.png", "well/p3/1.png"]
    table(write_images(tmp_path, names), "image,label\n" + "\n".join(f"{n},{n.split('/')[0]}" for n in names))
    assert [row[2] for row in rows(tmp_path, "patient")] == ["p1", "p1", "p2", "p3"]


def test_another_table_leaves_the_folders_in_charge(root):
    table(root, "FILE NAME,URL\n001,somewhere", "x.metadata.csv")
    assert load(root).summary.classes == ("x", "y") and "unused_tables" in findings(load(root))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "column for the image"),
        (b"image,label\n", "only its header"),
        (b"image,grade\n001,a", "column for the label.*'grade'"),
        (b"image,class,diagnosis\n001,a,b", "several columns for the label"),
        (b'image,label\n001,"a\n002,b', "quotation mark in row 2"),
        pytest.param(b"image,label\n001," + b"a" * 200_000, "cell of over 131,072 characters in row 2", id="long"),
    ],
)
def test_an_unclear_table_names_its_cause(root, content, cause):
    (root / "labels.csv").write_bytes(content)
    with pytest.raises(StudyError, match=cause):
        manifest(root)


def test_a_namesake_in_another_folder_is_not_taken(root):
    found = manifest(table(root, CLEAN.replace("x/001", "y/001")))
    assert [(fault.kind, fault.where) for fault in found.faults] == [("missing file", "y/001.png")]


def test_one_report_lists_every_fault_and_skipping_is_recorded(tmp_path):
    good = [f"{n}.png" for n in range(12)]
    root = write_images(tmp_path / "data", [*good, "COVID-1.png", "cut.png", "blank.png", "typo.png", "two.png"])
    (root / "cut.png").write_bytes((root / "cut.png").read_bytes()[:200])
    lines = [f"{name},{['benign', 'malignant'][n % 2]}" for n, name in enumerate(good)]
    lines += ["COVID(1).png,benign", "cut.png,benign", "blank.png,", "typo.png,bening", "0.png,benign"]
    table(root, "\n".join(["image,label", *lines, "two.png,benign", "two.png,malignant", "1.png,a,b"]))
    with pytest.raises(FaultyData) as refusal:
        load(root)
    assert {fault.where: fault.kind for fault in refusal.value.faults} == {
        "COVID(1).png": "missing file",
        "cut.png": "unreadable file",
        "blank.png": "blank label",
        "typo.png": "unknown label",
        "two.png": "conflicting rows",
        "labels.csv, row 21": "bad row",
    }
    assert "did you mean 'COVID-1.png'" in str(refusal.value)
    dataset = load(root, skip_faults=True)
    assert sorted(dataset.cases["image"]) == sorted(good) and findings(dataset)["skipped"].count == 6
    assert ".png" not in repr(dataset.summary)


def test_stated_classes_make_other_labels_faults(root):
    assert [fault.kind for fault in manifest(table(root, CLEAN), classes=["ill", "fit"]).faults] == ["unknown label"]


def test_a_number_is_one_class_however_it_is_written(root):
    table(root, "image,label\n001,1\n002,1.0\né 3,0.0")
    assert [label for _, label in rows(root)] == ["1", "1", "0"]
    assert manifest(root, positive="1.0").positive == "1"
    # A model that was trained on the classes 0.0 and 1.0 states them so.
    assert [label for _, label in rows(root, rename={"1.0": "1.0", "0.0": "0.0"})] == ["1.0", "1.0", "0.0"]


def test_ids_that_a_spreadsheet_has_made_numbers_find_their_files(root):
    assert rows(table(root, "image,label\n1,a\n2.0,b")) == [("x/001.png", "a"), ("x/002.png", "b")]


@pytest.mark.parametrize("keys", [{"positive": True}, {"classes": [True, False]}, {"rename": {True: "ill"}}])
def test_a_class_called_yes_must_be_quoted(root, keys):
    with pytest.raises(ValueError, match="quote it"):
        manifest(root, **keys)
