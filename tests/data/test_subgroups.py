import numpy as np
import pandas as pd
import pytest

from study.config.sections import StudySpec
from study.data.dataset import COLUMN_PREFIX, Dataset
from study.data.subgroups import subgroups, with_subgroup_columns
from study.data.summary import DataSummary
from study.errors import StudyError
from tests.data.files import load, write_files, write_images

PATIENTS = 200


def dataset(images_each=1, **columns):
    """Each column has a value per patient."""
    patient = np.arange(PATIENTS).repeat(images_each)
    cases = pd.DataFrame({"image": [f"{n}.png" for n in range(len(patient))], "patient": [f"p{n}" for n in patient]})
    cases["group"] = patient
    for heading, values in columns.items():
        cases[COLUMN_PREFIX + heading] = pd.Series(np.array(values, object)[patient], dtype="str")
    summary = DataSummary("scans", "", ("a", "b"), 1, False, len(cases), PATIENTS, {})
    return Dataset(summary, cases, patient % 2, {})


def chosen(names, *datasets):
    spec = StudySpec.model_validate({"data": "scans", "analysis": {"subgroups": names}})
    return [found.cases for found in with_subgroup_columns(spec, datasets)]


def sizes(data, names=None, rows=None):
    [cases] = chosen(names, data)
    return {name: len(own) for name, own in subgroups(cases, np.arange(len(cases)) if rows is None else rows)}


def test_columns_come_from_every_linked_table_and_follow_their_images(tmp_path):
    root = write_images(tmp_path / "data", [f"{n}.png" for n in range(12)])
    labels = [f"{n}.png,{'ab'[n % 2]},P{n // 2:03},{['PA', 'AP', ''][n % 3]}" for n in reversed(range(12))]
    people = [f"P{n:03},{30 + n}" for n in range(6)] + ["P005,99"]
    write_files(root, [], {"labels.csv": ["image,label,patient,View", *labels], "people.csv": ["patient,Age", *people]})
    cases = load(root).cases.set_index("image").loc[[f"{n}.png" for n in range(12)]]
    assert cases["column:View"].fillna("").tolist() == ["PA", "AP", ""] * 4
    assert cases["column:Age"].fillna("two ages").tolist() == [
        *(str(30 + n // 2) for n in range(10)),
        *["two ages"] * 2,
    ]


def test_values_of_under_ten_patients_are_pooled_however_many_images_they_have():
    sex = ["F"] * 100 + ["f "] * 3 + ["M"] * 73 + ["intersex"] * 9 + ["other"] * 3 + ["N/A"] * 6 + [None] * 6
    found = sizes(dataset(5, sex=sex), ["sex"])
    assert list(found.items()) == [("sex=F", 515), ("sex=M", 365), ("sex=unknown", 60), ("sex=rare values", 60)]


def test_a_value_is_rare_if_few_of_the_scored_patients_have_it():
    found = sizes(dataset(sex=["F", "M"] * 100), ["sex"], np.r_[0:40:2, 1:9:2])
    assert found == {"sex=F": 20, "sex=rare values": 4}


@pytest.mark.parametrize("form", ["{}", "{}.0", "{:03}Y", "{},0"])
def test_numbers_are_binned_at_round_quantiles_that_name_no_extreme(form):
    ages = [form.format(20 + n % 60) for n in range(180)] + ["nd"] * 10 + ["104"] + [">89"] * 9
    assert list(sizes(dataset(age=ages), ["age"]).items()) == [
        ("age=under 35", 45),
        ("age=35 to under 50", 45),
        ("age=50 to under 65", 45),
        ("age=65 or more", 55),
        ("age=unknown", 10),
    ]


def test_grades_and_numbered_sites_are_not_binned_and_a_skewed_number_still_divides():
    data = dataset(
        grade=["1", "2.0"] * 100, site_id=[*map(str, range(20))] * 10, packs=[*"0" * 180, *map(str, range(1, 21))]
    )
    assert sizes(data, ["grade"]) == {"grade=1": 100, "grade=2": 100}
    assert list(sizes(data, ["site_id"]).values()) == [10] * 20
    assert sizes(data, ["packs"]) == {"packs=under 1": 180, "packs=1 or more": 20}


@pytest.mark.parametrize(
    ("heading", "form"),
    [("Patient ID", "{}"), ("image", "{}"), ("accession", "{}"), ("who", "name {}"), ("k", "{}"), ("k", "7{0:03}3")],
)
def test_ids_are_refused(heading, form):
    with pytest.raises(StudyError, match="must not name ids"):
        chosen([heading], dataset(2, **{heading: [form.format(n) for n in range(PATIENTS)]}))


def test_the_column_that_gave_the_patients_is_refused_under_any_heading():
    data = dataset(k=[str(n * n) for n in range(PATIENTS)])
    data.cases["patient"] = data.cases["column:k"]
    with pytest.raises(StudyError, match="must not name ids"):
        chosen(["k"], data)


def test_a_measurement_that_differs_for_everyone_is_no_id():
    data = dataset(**{"body mass index": [f"{18 + n / 10:.1f}" for n in range(PATIENTS)]})
    assert len(sizes(data, ["body_mass_index"])) == 4


def test_a_column_must_be_in_one_dataset_and_no_other_is_kept():
    ours, theirs = dataset(surname=["Doe"] * PATIENTS), dataset(Age=["40", "50"] * 100)
    assert [list(cases)[3:] for cases in chosen(["age"], ours, theirs)] == [[], ["subgroup:age"]]
    with pytest.raises(StudyError, match="not 'agee'; did you mean 'Age'"):
        chosen(["agee"], ours, theirs)


def test_the_default_is_sex_age_and_source_where_they_vary():
    data = dataset(**{"Patient Gender": ["F", "M"] * 100, "age": ["7"] * PATIENTS, "view": ["AP", "PA"] * 100})
    assert sizes(data) == {"sex=F": 100, "sex=M": 100}
    assert sizes(data, []) == {}
