import jsonschema
import pytest

from study.config.catalog import shipped_studies
from study.config.schema import study_schema
from study.config.study_file import parse_yaml
from tests.support import ROOT
from trainables.registry import METHODS


@pytest.fixture(scope="module")
def validator():
    schema = study_schema(METHODS)
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.parametrize("path", [*shipped_studies().values(), *ROOT.glob("examples/*.yaml")], ids=lambda p: p.stem)
def test_takes_every_shipped_study(validator, path):
    validator.validate(parse_yaml(path.read_bytes(), path.name))


def test_takes_short_forms_and_arms(validator):
    validator.validate({"data": "x", "split": "official", "grid": {"arm": {"focal": {"loss": "focal"}}}})


@pytest.mark.parametrize(
    "mistake",
    [
        {"repaets": 3},
        {"split": {"folds": 1}},
        {"params": {"method": "clasifier"}},
        {"params": {"epochs": "many"}},
        {"grid": {"optimizer": ["adam", "adma"]}},
        {"grid": {"arm": {"focal": {"loss": "fokal"}}}},
    ],
    ids=str,
)
def test_flags_mistakes(validator, mistake):
    assert not validator.is_valid({"data": "x", **mistake})
