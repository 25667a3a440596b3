"""What tables, paths, a pattern and DICOM headers give together; and what pretraining then leaves out."""

from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pydicom
import pytest

from study import StudyError
from study.cli.commands.audit import _lines, _report
from study.config.sections import DataSpec
from study.data.dataset import load_dataset, without_duplicates
from study.data.faults import FaultyData
from study.data.patients.overlap import same_patients
from study.data.patients.resolve import find_patients
from study.data.readers.image_list import ImageList
from study.plan.rosters import Roster
from study.store.cache import Cache
from tests.data.files import findings, load, save, texture, write_dicom, write_images
from tests.support import real_data

PEOPLE = np.repeat(np.arange(12), 2).tolist()
RUNNING = [f"{'ab'[p % 2]}/{n}.dcm" for n, p in enumerate(PEOPLE)]


def resolved(paths=RUNNING, listed=None, from_folders=False, pattern=None, are_parts=False, **headers):
    images = pd.DataFrame({"image": paths, "label": [path[0] for path in paths], "patient": listed}).astype("str")
    blank = dict.fromkeys(("patient", "issuer", "study_uid", "series_uid"), [""] * len(paths))
    survey = SimpleNamespace(**{name: np.array(column, str) for name, column in (blank | headers).items()})
    layout = ImageList("-", Path(), patients_from_folders=from_folders, patients_are_parts=are_parts)
    with TemporaryDirectory() as cache:
        return find_patients(images, survey, DataSpec(name="-", patient_pattern=pattern), layout, Cache(Path(cache)))


def groups(*arguments, **keys):
    return pd.factorize(resolved(*arguments, **keys).related)[0].tolist()


def each(text):
    return [text.format(p=p, n=n, c="ab"[p % 2]) for n, p in enumerate(PEOPLE)]


def test_the_audit_says_what_was_inferred_and_the_findings_name_nobody(tmp_path):
    dataset = load(write_images(tmp_path / "data", each("{c}/zq77{p}_{n}.png")))
    found = findings(dataset)
    assert dataset.summary.groups == found["inferred_patients"].count == 12 and "no_patient" not in found
    assert "file names (24 images). data.patient_pattern overrules" in found["inferred_patients"].message
    assert "zq77" not in repr(dataset.summary)
    assert "    a/zq770_0.png (patient zq770)" in _lines(_report(dataset))


@pytest.mark.parametrize("folder", ["patient{p}", "{p:03}"])
def test_classes_may_each_count_their_patient_folders_from_one(tmp_path, folder):
    names = [f"{label}/{folder.format(p=p + 1)}/{n}.png" for label in "ab" for n, p in enumerate(PEOPLE)]
    cases = load(write_images(tmp_path / "data", names), near_copies=False).cases
    assert set(cases["label"]) == {"a", "b"}
    assert cases.groupby(cases["image"].str.rpartition("/")[0])["group"].nunique().tolist() == [1] * 24


def test_named_copies_are_duplicates_and_leave_the_patient_unknown(tmp_path):
    names = ["train/a/1.png", "test/a/1_flipped.png", "train/b/1.png", "test/b/2.png"]
    found = findings(load(write_images(tmp_path / "data", names)))
    assert [found[kind].count for kind in ("named_copies", "split_overlap_duplicates", "no_patient")] == [2, 2, 4]
    assert "split_overlap_patients" not in found


@pytest.mark.parametrize("from_folders", [False, True])
def test_spellings_of_one_id_are_one_patient(from_folders):
    listed = ["0007", "7", "7.0", "P7", "p-7", "8"]
    paths = [f"a/{name if from_folders else 'x'}/{n}.png" for n, name in enumerate(listed)]
    assert groups(paths, listed, from_folders) == [0, 0, 0, 1, 1, 2]


def test_a_tables_patients_overrule_a_guess_which_fills_its_gaps():
    assert groups(each("a/{p}_{n}.png"), [f"q{(n + 1) // 2}" for n in range(24)]) == [(n + 1) // 2 for n in range(24)]
    patients = resolved(each("a/{p}_{n}.png"), [f"q{p}" if n % 2 else None for n, p in enumerate(PEOPLE)])
    assert patients.ids.tolist() == each("q{p}")


def test_a_patient_in_the_path_widens_a_tables_lesions():
    lesions = [f"L{min(n, 22)}" for n in range(24)]
    assert groups(each("a/patient{p}/{n}.png"), lesions) == PEOPLE
    assert groups(each("a/{p}_{n}.png"), lesions, are_parts=True) == PEOPLE


def test_a_part_that_holds_most_of_a_class_widens_no_clips():
    paths = [f"a/{max(n // 2, 30)}_{n}.png" for n in range(84)]
    clips = [f"V{n // 2}" for n in range(84)]
    assert groups(paths, clips, are_parts=True) == [n // 2 for n in range(84)]


def test_a_name_stands_in_for_an_empty_dicom_id(tmp_path):
    for seed, name in enumerate(["Abe^Kim", "Ito^Lee", "Abe^Kim", "^", "^"]):
        write_dicom(
            tmp_path / "data" / "ab"[seed // 2 > 0] / f"{seed}.dcm", texture(seed), PatientID="", PatientName=name
        )
    assert load(tmp_path / "data").cases["group"].tolist() == [0, 1, 0, 2, 3]


def test_the_paths_are_read_again_only_if_they_or_the_study_change(tmp_path, monkeypatch):
    root = write_images(tmp_path / "data", each("{c}/{p}_{n}.png"))
    cold = load(root)
    with monkeypatch.context() as patch:
        patch.setattr("study.data.patients.resolve.read_paths", None)
        warm = load(root)
    assert warm.summary == cold.summary and warm.cases.equals(cold.cases)
    assert load(root, patient_pattern="none").summary.groups == 24
    (root / "a/0_0.png").rename(root / "a/99_0.png")
    assert load(root).summary.groups == 13


@pytest.mark.parametrize("folder", ["{p}_visit{n}", "site{c}", "40X", "adenosis"])
def test_the_paths_supersede_the_first_folder_below_the_class(folder):
    assert groups(each(f"{{c}}/{folder}/{{p}}_{{n}}.png"), each(folder), from_folders=True) == PEOPLE


def test_a_few_folders_are_patients_only_if_they_look_like_ids():
    for names, expected in (("s1 s1 s2 s3", [0, 0, 1, 2]), ("web web clinic clinic", [0, 1, 2, 3])):
        assert groups([f"a/{name}/{n}.png" for n, name in enumerate(names.split())], names.split(), True) == expected


@pytest.mark.parametrize(
    "pattern", [r"^k\d+_(\d+)", r"^[ab]/k\d+_(\d+)", r"x(\d+)|_(\d+)\.", r"(k\d+)_(?P<patient>\d+)"]
)
def test_a_pattern_overrules_the_inference(pattern):
    paths = [f"{'ab'[n % 2]}/k{n % 12}_{p:0{1 + n % 2}}.png" for n, p in enumerate(PEOPLE)]
    assert groups(paths, pattern=pattern) == PEOPLE != groups(paths)


def test_a_patterns_first_group_is_the_id_and_the_other_images_are_inferred():
    paths = [f"a/n{p}_{['cc', 'mlo'][n % 2]}.png" for n, p in enumerate(PEOPLE)] + each("b/{p}_{n}.png")
    assert groups(paths, pattern=r"^n(\d+)_(cc|mlo)") == PEOPLE + [p + 12 for p in PEOPLE]


def test_none_turns_the_inference_off_and_keeps_what_is_stated():
    paths = each("{c}/patient{p}/{n}.png")
    assert groups(paths, each("patient{p}"), True, "none") == list(range(24))
    assert groups(paths, each("{p}"), False, "none") == groups(paths, pattern="none", patient=each("{p}")) == PEOPLE


@pytest.mark.parametrize(
    ("pattern", "cause"), [("(p", "a regular expression"), (r"p\d", "in parentheses"), (r"(q\d)", "an id in none")]
)
def test_a_pattern_that_gives_no_patients_is_refused(tmp_path, pattern, cause):
    with pytest.raises(StudyError, match=f"data.patient_pattern must.*{cause}"):
        load(write_images(tmp_path / "data", ["a/p1.png", "b/p2.png"]), patient_pattern=pattern)


HEADERS = {
    "ids": {"patient": each("{p}")},
    "ids that two issuers use": {"patient": [p // 2 for p in PEOPLE], "issuer": each("{c}")},
    "an issuer on some files": {"patient": each("{p}"), "issuer": ["", "H"] * 12},
    "a patient's two studies": {"patient": each("{p}"), "study_uid": each("1.{n}")},
    "studies": {"study_uid": each("1.{p}"), "series_uid": each("2.{n}")},
    "series": {"series_uid": each("2.{p}")},
    "an id for each file": {"patient": each("{n}"), "study_uid": each("1.{p}")},
    "one id for all": {"patient": ["4711"] * 24, "study_uid": each("1.{p}")},
    "one study UID for all": {"patient": each("{p}"), "study_uid": ["1.2"] * 24},
    "an id for each site": {"patient": each("site {c}"), "study_uid": each("1.{p}")},
    "zeros at one site": {"patient": ["000000"] * 10 + each("7{p}")[10:], "study_uid": each("1.{p}")},
    "a dummy on most": {"patient": ["ANON1"] * 16 + each("7{p}")[16:], "study_uid": each("1.{p}")},
    "a dummy on many": {"patient": ["ANON1"] * 10 + each("7{p}")[10:], "study_uid": each("1.{p}")},
    "a placeholder": {"patient": ["Anonymous"] * 4 + each("7{p}")[4:], "study_uid": each("1.{p}")},
}


@pytest.mark.parametrize("name", HEADERS)
def test_dicom_headers(name):
    assert groups(**HEADERS[name]) == PEOPLE


def test_dicom_joins_a_tables_cases_and_a_dummy_joins_no_folders():
    assert groups(listed=each("case{n}"), patient=each("{p}")) == PEOPLE
    ids = ["000000"] * 16 + each("7{p}")[16:]
    assert groups(each("{c}/s{p}/{n}.dcm"), each("s{p}"), True, patient=ids) == PEOPLE


def test_a_patient_with_many_studies_is_no_dummy():
    assert groups(patient=["5813"] * 10 + each("7{n}")[10:], study_uid=each("1.{n}")) == [0] * 10 + [*range(1, 15)]


def test_a_guess_and_a_header_that_are_spelled_alike_are_two_patients():
    paths = [*each("a/{p}_{n}.png"), "a/x.dcm", "a/y.dcm"]
    assert resolved(paths, patient=[""] * 24 + ["3", "4"]).ids.nunique() == 14


def test_dicom_objects_without_an_image_are_counted_and_no_fault(tmp_path):
    for seed, name in enumerate(["a/1", "a/2", "b/3", "b/4"]):
        file = write_dicom(tmp_path / "data" / f"{name}.dcm", texture(seed), StudyInstanceUID=f"1.2.{seed // 2}")
    report = pydicom.dcmread(file)
    report.SOPClassUID = report.file_meta.MediaStorageSOPClassUID = pydicom.uid.BasicTextSRStorage
    del report.PixelData, report.Rows, report.Columns
    report.save_as(file.with_name("0.dcm"))
    dataset = load(tmp_path / "data")
    assert dataset.cases["group"].tolist() == [0, 0, 1, 1]
    assert findings(dataset)["no_image"].count == 1 and not dataset.faults
    file.write_bytes(b"damaged")
    with pytest.raises(FaultyData, match="unreadable file: 1"):
        load(tmp_path / "data")


def cohort(root, images):
    """`images` maps each name to the seed of its pixels and its patient."""
    lines = ["image,label,patient"]
    for n, (name, (seed, patient)) in enumerate(images.items()):
        save(root / f"{name}.png", texture(seed))
        lines.append(f"{name}.png,{'ab'[n % 2]},{patient}")
    (root / "labels.csv").write_text("\n".join(lines))
    return load(root)


def test_pretraining_loses_the_studys_patients_and_the_whole_group_of_a_duplicate(tmp_path):
    study = cohort(
        tmp_path / "study", {"a": (0, "MRN-00417"), "b": (1, "x"), "person1_a": (2, ""), "person2_a": (3, "")}
    )
    theirs = {
        "c": (4, "mrn417"),
        "d": (1, "y"),
        "e": (5, "y"),
        "f": (6, "z"),
        "person1_b": (7, ""),
        "person2_b": (8, ""),
    }
    kept, finding = without_duplicates(cohort(tmp_path / "other", theirs), study, tmp_path / "cache")
    assert kept.cases["image"].tolist() == ["f.png", "person1_b.png", "person2_b.png"] and finding.count == 3


def test_an_exported_models_roster_matches_no_inferred_id(tmp_path):
    def roster(name, seed):
        return Roster.of(
            cohort(tmp_path / name, {"a": (seed, "MRN-417"), "person1_a": (seed + 1, ""), "person2_a": (seed + 2, "")})
        )

    assert roster("ours", 0).among(roster("theirs", 3), np.arange(3)).tolist() == [True, False, False]


def stated(first_content=0, **columns):
    table = pd.DataFrame(columns, columns=["patient", "header", "issuer", "study", "series"]).astype("str")
    return table.assign(content=table.index + first_content)


def test_ids_that_both_datasets_count_from_one_match_only_if_an_image_shows_it():
    ours, theirs = list("12345678"), list("1234")
    same, by_chance = same_patients(stated(patient=ours), stated(100, patient=theirs))
    assert (same.sum(), by_chance.sum()) == (0, 4)
    same, by_chance = same_patients(stated(patient=ours), stated(0, patient=theirs))
    assert (same.sum(), by_chance.sum()) == (4, 0)
    assert same_patients(stated(patient=ours), stated(100, patient=["3", "7"]))[0].sum() == 2


def test_dicom_ids_match_across_datasets_within_an_issuer():
    ours = stated(header=["70001", "70002", "70003", None], issuer=["h", "h", None, None], study=[None] * 3 + ["1.2"])
    theirs = stated(100, header=["70001", "70002", "70003"], issuer=["h", "k", "k"], study=["1.2", None, None])
    assert same_patients(ours, theirs)[0].tolist() == [True, False, True, True]


@pytest.mark.slow
def test_the_public_sets_without_their_patient_columns(tmp_path):
    def cases(name, **keys):
        return load_dataset(DataSpec(name=name, near_copies=False, **keys), real_data(name), (), tmp_path).cases

    assert cases("radiography")["patient"].isna().all()
    covid = cases("covid_ct", columns={"patient": None}).assign(true=cases("covid_ct")["patient"])
    assert covid[covid["label"] == "COVID"].groupby("true")["group"].nunique().max() == 1
    pocus = cases("pocus", columns={"patient": None})
    assert pocus.groupby(pocus["image"].str.replace("_frame.*", "", regex=True))["group"].nunique().max() == 1
    assert pocus["group"].nunique() >= 30
