"""Tables as datasets publish them: with other rows than one an image, with other headings, and several at once."""

import gzip
import shutil

import pytest

from study.errors import StudyError
from tests.data.files import manifest, rows, write_files

COUNT = 24
NAMES = [f"{'ab'[n // 2 % 2]}/k{n:02}.png" for n in range(COUNT)]
LABELS = [name[0] for name in NAMES]
PATIENTS = [f"q{n // 2}" for n in range(COUNT)]


def lines(header, form):
    """`form` gives the row of image `n`, whose patient is number `p`."""
    body = [form.format(n=n, p=n // 2, image=f"k{n:02}", label=LABELS[n], patient=PATIENTS[n]) for n in range(COUNT)]
    return [*filter(None, [header]), *dict.fromkeys(body)]


def read(root, *columns, **keys):
    """The columns of the images, in the order of their numbers."""
    found = sorted(rows(root, *columns, **keys), key=lambda row: row[0].rpartition("/")[2])
    return [list(column) for column in zip(*found, strict=True)][1:]


@pytest.fixture
def flat(tmp_path):
    return lambda tables: write_files(tmp_path, [f"images/{name[2:]}" for name in NAMES], tables)


@pytest.fixture
def foldered(tmp_path):
    return lambda tables: write_files(tmp_path, NAMES, tables)


@pytest.mark.parametrize(
    "heading",
    (  # noqa: SIM905
        "patient_uuid,patient_identifier,anon_patient_id,Patient Key,Patienten-ID,subj,SubjID,id_paciente,PTID,"
        "Patient ID (anonymised),deid_patient_nbr,case_submitter_id,study_id,StudyInstanceUID,AccessionNumber,video,ID"
    ).split(","),
)
def test_patient_headings(flat, heading):
    root = flat({"labels.csv": lines(f"image,label,{heading}", "{image},{label},{patient}")})
    assert read(root, "patient") == [LABELS, PATIENTS]
    assert read(root, "patient", columns={"patient": None}) == [LABELS, [None] * COUNT]


@pytest.mark.parametrize(
    ("heading", "form"),
    [("Patient Age", "{p}"), ("patient notes", "{p}"), ("study_id", "{label}"), ("ID", "{n}"), ("case", "{label}")],
)
def test_columns_that_are_no_patients(flat, heading, form):
    root = flat({"labels.csv": lines(f"image,label,{heading}", "{image},{label}," + form)})
    assert read(root, "patient")[1] == [None] * COUNT


def test_an_image_without_a_patient_goes_with_its_lesion(tmp_path):
    table = ["image,label,lesion_id,patient", "1,a,L1,p", "2,a,L1,", "3,b,L2,", "4,b,L2,", "5,b,L3,p"]
    write_files(tmp_path, [f"{n}.png" for n in range(1, 6)], {"labels.csv": table})
    assert read(tmp_path, "patient")[1] == ["p", "p", "lesion_id L2", "lesion_id L2", "p"]


JOINED = {
    "on the image": {"more.csv": lines("isic,age,patient_id", "images/{image}.png,50,{patient}")},
    "on a column": {"more.csv": lines("Exam ID,patient", "{n}.0,{patient}")},
    "through a third": {
        "a.csv": lines("order_no,patient", "o{n},{patient}"),
        "b.csv": lines("exam_id,order_no", "{n:04},o{n}"),
    },
    "on a column that is not headed as ids are": {"more.csv": lines("biopsy,patient", "{n}00,{patient}")},
    "on another spelling of the heading": {"more.csv": lines("accession,patient", "{n},{patient}")},
    "on the same codes": {"more.csv": lines("tube,patient", "t-{n},{patient}")},
    "with no header": {"more.csv": lines("", "{image}.png,{patient}")},
    "deep in wrapper folders": {"set/v1/clinical/more.csv": lines("file,patient", "{image},{patient}")},
    "as text": {"more.txt": lines("file\tsubject", "{image}\t{patient}")},
}


@pytest.mark.parametrize("form", JOINED)
def test_patients_in_a_second_table(flat, form):
    labels = lines("image,label,exam_id,biopsy,vial", "{image},{label},{n},{n}00,T{n:03}")
    root = flat({"labels.csv": labels, **JOINED[form]})
    assert read(root, "patient") == read(root, "patient", table="labels.csv") == [LABELS, PATIENTS]
    if "deep" not in form:
        assert read(root / "labels.csv", "patient") == [LABELS, PATIENTS]
    assert "second table" in manifest(root).findings[0].message and "q1" not in repr(manifest(root).findings)


@pytest.mark.parametrize("heading", ["age", "Unnamed: 0", "date"])
def test_tables_are_not_joined_on_what_matches_by_chance(flat, heading):
    labels = lines(f"image,label,{heading}", "{image},{label},{n}")
    root = flat({"labels.csv": labels, "more.csv": lines(f"{heading},patient", "{n},{patient}")})
    assert read(root, "patient")[1] == [None] * COUNT


def test_a_shared_column_counts_before_numbers_that_match_folders(tmp_path):
    tables = {
        "labels.csv": lines("image,label,exam_id", "{image},{label},E{n}"),
        "exams.csv": lines("exam_id,patient_id", "E{n},{p}"),
    }
    root = write_files(tmp_path, lines("", "{n}/{image}.png"), tables)
    assert read(root, "patient")[1] == [name[1:] for name in PATIENTS]


def test_a_compressed_table(foldered):
    root, packed = foldered({}), gzip.compress("\n".join(lines("image,patient", "{image},{patient}")).encode())
    (root / "meta.csv.gz").write_bytes(packed)
    assert read(root, "patient") == [LABELS, PATIENTS]
    (root / "meta.csv.gz").write_bytes(packed[:-20])
    with pytest.raises(StudyError, match=r"meta\.csv\.gz cannot be read"):
        manifest(root)


def test_tables_that_are_parts_or_repeats_of_one(flat):
    header, *body = lines("image,label", "{image},{label}")
    root = flat({"one.csv": [header, *body[:5]], "two.csv": [header, *body[5:]]})
    assert read(root) == [LABELS]
    flat({"one.csv": [header, *body], "two.csv": [header, *body]})
    flat({"train.csv": [header, *body[:20]], "test.csv": [header, *body[20:]]})
    assert read(root, "official") == [LABELS, ["train"] * 20 + ["test"] * 4]
    for other in (body[1:], ["k00,b", *body[1:]]):
        with pytest.raises(StudyError, match=r"name one as data\.table"):
            manifest(flat({"two.csv": [header, *other]}))


def test_class_names_beside_their_numbers(flat):
    table = ["image,target,diagnosis", *(f"k{n:02},{'ab'.index(label)},{label}" for n, label in enumerate(LABELS))]
    assert read(flat({"all.csv": table})) == [LABELS]


def test_the_official_split_under_any_heading_or_in_folders(tmp_path):
    names = ["train/1.png", "train/2.png", "test/3.png"]
    root = write_files(tmp_path, names, {"all.csv": ["image,label", "1,a", "2,b", "3,a"]})
    assert read(root, "official")[1] == ["train", "train", "test"]
    write_files(root, [], {"all.csv": ["image,label,Dataset_type", "1,a,TRAIN", "2,b,VAL", "3,a,TEST"]})
    assert read(root, "official")[1] == ["train", "val", "test"]
    assert read(root, "official", columns={"split": None})[1] == [None] * 3


def test_labels_splits_and_images_in_three_tables(flat):
    tables = {
        "findings.csv": lines("study_id,diagnosis", "5{p},{label}"),
        "meta.csv": lines("dicom_id,study_id,subject_id", "{image},5{p},{patient}"),
        "sets.csv": lines("dicom_id,split", "{image},validate"),
    }
    assert read(flat(tables), "patient", "official") == [LABELS, PATIENTS, ["val"] * COUNT]


def test_an_image_with_two_patients_is_a_fault(flat):
    patients = [*lines("image,patient", "{image},{patient}"), "k00,other"]
    found = manifest(flat({"labels.csv": lines("image,label", "{image},{label}"), "patients.csv": patients}))
    assert [(fault.kind, fault.where) for fault in found.faults] == [("conflicting rows", "images/k00.png")]


def test_an_unreadable_table_of_patients_stops_the_run(flat):
    patients = [*lines("image,patient", "{image},{patient}"), '"k00,q']
    root = flat({"labels.csv": lines("image,label", "{image},{label}"), "more.csv": patients})
    for keys in ({}, {"table": "labels.csv"}):
        with pytest.raises(StudyError, match=r"more\.csv has a stray quotation mark"):
            manifest(root, **keys)
    assert read(root, columns={"patient": None}) == [LABELS]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ([*lines("image,label,patient", "{image},{label},{patient}"), '"k00,a,q'], "stray quotation mark"),
        (lines("image,diagnosis,category,patient", "{image},{label},c,{patient}"), "several columns"),
        (lines("photo,level,who", "{image},{label},{patient}"), "column for the label"),
        (lines("", "{image}.png,{label},{p}"), "no header"),
        (lines("who,files", "{patient},['{image}.png']"), "column for the image"),
        (lines("scan,label,patient", "other{n},{label},{patient}"), "column for the image"),
    ],
)
def test_a_table_that_cannot_be_used_never_gives_way_to_folders(foldered, table, cause):
    root = foldered({"metadata.csv": table})
    with pytest.raises(StudyError, match=rf"metadata\.csv.*{cause}.*data\.table to none"):
        manifest(root)
    assert read(root, table="none") == [LABELS]


@pytest.mark.parametrize(
    "tables",
    [
        {"fields.csv": ["name,label,type", "image,The file,text", "age,Age in years,number"]},
        {"label_names.csv": ["id,label", "0,a", "1,b"]},
        {"contents.csv": ["file,description", "a,benign images", "b,malignant images"]},
        {"counts.csv": ["split,class,count", "train,a,12", "train,b,12"]},
        {"sample_submission.csv": lines("id,label", "{image},0")},
        {"sizes.csv": lines("file,width,age,url", "{image},{p},{p},u{p}")},
        {"SHA256SUMS.txt": lines("", "f{n}e  {label}/{image}.png")},
        {"notes.txt": ['The "images" are in a/ and b/, such as k00.png', "k01.png"]},
    ],
    ids=lambda tables: next(iter(tables)),
)
def test_other_tables_stop_nothing(foldered, tables):
    assert read(foldered(tables), "patient") == [LABELS, [None] * COUNT]
    with_labels = foldered({"labels.csv": lines("image,label,patient", "{image},{label}{label},{patient}")})
    assert read(with_labels, "patient") == [[2 * label for label in LABELS], PATIENTS]


def test_lists_give_the_official_split(foldered):
    root = foldered({"train.txt": NAMES[:20], "test.txt": NAMES[20:]})
    assert read(root, "official") == [LABELS, ["train"] * 20 + ["test"] * 4]


def test_a_competition(tmp_path):
    names = [f"{'train' if n < 20 else 'test'}_images/k{n:02}.png" for n in range(COUNT)]
    table = lines("id_code,diagnosis", "{image},{label}")
    tests = [f"k{n}" for n in range(20, COUNT)]
    submission = [table[0], *(f"{name},0" for name in tests)]
    tables = {"train.csv": table[:21], "test.csv": ["id_code", *tests], "sample_submission.csv": submission}
    assert read(write_files(tmp_path, names, tables)) == [LABELS[:20]]
    with pytest.raises(StudyError, match=r"test\.csv must have a column for the label"):
        manifest(write_files(tmp_path, [], {"test.csv": ["id_code,grade", *table[21:]]}))


@pytest.mark.parametrize(
    ("file", "form"),
    [
        ("all.csv", "{image}.png,{label}"),
        ("all.csv", "{label};{image}"),
        ("all.txt", "images/{image}.png {label}"),
    ],
)
def test_a_table_with_no_header(flat, file, form):
    assert read(flat({file: lines("", form)})) == [LABELS]


def test_columns_with_no_header_go_by_content_or_number(flat):
    assert read(flat({"all.csv": lines("", "{patient},{image}.png,{label}")}), "patient") == [LABELS, PATIENTS]
    root = flat({"all.csv": lines("", "{p},{image}.png,{label}")})
    assert read(root, "patient", columns={"label": 3, "patient": 1}) == [LABELS, [name[1:] for name in PATIENTS]]


@pytest.mark.parametrize(
    ("path", "header", "form", "patient"),
    [
        ("All/Case_{p:02}/{image}.png", "Patient_ID,Diagnosis", "Case_{p:02},{label}", "Case_{p:02}"),
        ("{p:05}/1/{image}.png", "BraTS_ID,target", "{p},{label}", "{p}"),
        ("scans/P{p:03}/{image}.png", "subject,class", "{p},{label}", "{p}"),
        ("images/P{p:03}_{image}.png", "patient,label", "P{p:03},{label}", "P{p:03}"),
        ("images/scan_P{p:03}_{image}.png", "patient,label", "P{p:03},{label}", "P{p:03}"),
        ("images/{p}fe_{image}.png", "patient,label", "{p}fe,{label}", "{p}fe"),
        ("{n}x/RET{p:03}OD.png", "patient,label", "#{p:03},{label}", "#{p:03}"),
        ("ARM/patient{p}/study{n}/{image}.png", "", "v1/ARM/patient{p}/study{n}/,{label}", "patient{p}"),
    ],
)
def test_a_row_a_patient_or_folder(tmp_path, path, header, form, patient):
    write_files(tmp_path, lines("", path), {"master.csv": lines(header, form)})
    found = {row.image: (row.label, row.patient) for row in manifest(tmp_path).entries}
    assert found == {image: (LABELS[n], patient.format(p=n // 2)) for n, image in enumerate(lines("", path))}


def test_a_row_a_finding(tmp_path):
    body = ["1,No finding", "1,No finding", "2,Mass", "3,Mass", "3,Edema", "3,No finding"]
    expected = [["No Finding", "Mass", "Edema|Mass"]]
    root = write_files(tmp_path, ["1.png", "2.png", "3.png"], {"all.csv": ["image_id,class_name", *body]})
    assert "data.multilabel" in manifest(root).faults[0].cause
    assert read(root, multilabel=True) == expected
    write_files(root, [], {"all.csv": ["image_id,class_name,x_min", *(f"{row},{n}" for n, row in enumerate(body))]})
    assert read(root) == expected and manifest(root).multilabel
    assert [fault.kind for fault in manifest(root, multilabel=False).faults] == ["conflicting rows"]


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        (["image,labels", "1,[]", "2,['Mass']", "3,\"['Mass', 'Edema']\""], {}),
        (["image,labels", "1,No Finding", "2,Mass", "3,Mass; Edema"], {"multilabel": True}),
        (["image,finding,present", "1,Mass,0", "2,Mass,1", "2,Edema,0", "3,Mass,1", "3,Edema,1"], {"multilabel": True}),
    ],
)
def test_other_ways_to_write_several_findings(tmp_path, table, keys):
    root = write_files(tmp_path, ["1.png", "2.png", "3.png"], {"all.csv": table})
    assert read(root, **keys) == [["No Finding", "Mass", "Edema|Mass"]]


@pytest.mark.parametrize("headings", ["male,female", "Left,Right", "train,test"])
def test_one_hot_columns_that_are_no_classes(foldered, headings):
    body = [f"k{n:02},{PATIENTS[n]},{n % 2},{1 - n % 2}" for n in range(COUNT)]
    assert read(foldered({"meta.csv": [f"image,patient,{headings}", *body]}), "patient") == [LABELS, PATIENTS]


@pytest.mark.parametrize("keys", [{}, {"columns": {"label": ["MEL", "NV", "UNK"]}}])
def test_one_hot_columns_are_the_classes_of_one_label(tmp_path, keys):
    tables = {"truth.csv": ["image,MEL,NV,UNK", "k1,1.0,0.0,0.0", "k2,0.0,1.0,0.0", "k3,0.0,1.0,0.0"]}
    tables["meta.csv"] = ["image,age,lesion_id", "k1,50,L1", "k2,50,L2", "k3,50,L2"]
    root = write_files(tmp_path, ["k1.jpg", "k2.jpg", "k3.jpg"], tables)
    assert read(root, "patient", **keys) == [["MEL", "NV", "NV"], ["L1", "L2", "L2"]]
    assert not manifest(root, **keys).multilabel


@pytest.mark.parametrize("one", ["1.0", "1,0", "+1", "1.000000e+00", "\N{FULLWIDTH DIGIT ONE}"])
def test_a_whole_number_in_any_spelling(tmp_path, one):
    root = write_files(
        tmp_path, ["a.png", "b.png"], {"all.csv": ["image;label;Mass;patient", "a;1;0E-01;1", f"b;{one};{one};{one}"]}
    )
    assert read(root, "patient") == [["1", "1"], ["1", "1"]]
    assert read(root, columns={"label": ["label", "Mass"]}) == [["label", "Mass|label"]]


def test_a_formulas_error_is_no_class_and_no_blank_finding(tmp_path):
    root = write_files(tmp_path, ["a.png", "b.png"], {"all.csv": ["image,label,Mass", "a,1,0", "b,#REF!,1"]})
    for keys in ({}, {"columns": {"label": ["label", "Mass"]}, "blank": "absent"}):
        assert [fault.where for fault in manifest(root, **keys).faults] == ["b.png"]


def test_blank_and_uncertain_findings(tmp_path):
    table = ["Path,Edema,Mass", "1.png,1.0,", "2.png,-1.0,1.0", "3.png,0.0,0.0"]
    root, columns = write_files(tmp_path, ["1.png", "2.png", "3.png"], {"all.csv": table}), {"label": ["Edema", "Mass"]}
    with pytest.raises(StudyError, match=r"columns of findings: \['Edema', 'Mass'\]"):
        manifest(root)
    unsaid = manifest(root, columns=columns)
    assert "data.blank" in unsaid.faults[0].cause and "data.uncertain" in unsaid.faults[1].cause
    assert not unsaid.findings
    assert read(root, columns=columns, blank="absent", uncertain="present") == [["Edema", "Edema|Mass", "No Finding"]]
    assert read(root, columns=columns, blank="present", uncertain="skip") == [["Edema|Mass", "No Finding"]]
    assert read(root, columns={"label": "Edema"}, uncertain="absent") == [["1", "0", "0"]]


def test_an_image_folder_that_is_there_twice(flat):
    root = flat({"labels.csv": lines("image,label", "{image},{label}")})
    shutil.copytree(root / "images", root / "IMAGES_again")
    assert read(root) == [LABELS]
    assert [(finding.kind, finding.count) for finding in manifest(root).findings] == [("second_copy", COUNT)]
    (root / "images/k00.png").write_text("another image")
    assert "may be" in manifest(root).faults[0].cause


def test_repeated_codes_under_an_unknown_heading_group_the_images(tmp_path):
    table = ["file,label,NHC,unit", *(f"{n}.png,{'ab'[n % 2]},K{400 + n // 2},U{100 + n % 3}" for n in range(24))]
    write_files(tmp_path, [f"{n}.png" for n in range(24)], {"labels.csv": table})
    assert {row.image: row.patient for row in manifest(tmp_path).entries} == {
        f"{n}.png": f"K{400 + n // 2}" for n in range(24)
    }


@pytest.mark.parametrize(("heading", "sides"), [("Train", ["test", "train"]), ("is_test", ["train", "test"])])
def test_a_column_of_0_and_1_gives_the_published_split(tmp_path, heading, sides):
    write_files(tmp_path, ["x.png", "y.png"], {"labels.csv": [f"image,label,{heading}", "x,a,0", "y,b,1"]})
    assert [row.official for row in manifest(tmp_path).entries] == sides


@pytest.mark.parametrize(
    ("written", "meant", "other"),
    [("K{}", "scans/K{}.dcm", "jpeg/K{}.jpg"), ("../input/eyes/raw/{}.png", "eyes/eyes/raw/{}.png", "small/{}.png")],
)
def test_images_that_a_download_has_in_two_forms(tmp_path, written, meant, other):
    table = ["image,label", *(f"{written.format(n)},{n}" for n in (1, 2))]
    write_files(tmp_path, [form.format(n) for form in (meant, other) for n in (1, 2)], {"labels.csv": table})
    assert [row.image for row in manifest(tmp_path).entries] == [meant.format(n) for n in (1, 2)]
