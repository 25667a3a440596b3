import json
import sys

import pytest

from study import StudyError
from study.cli.commands import list as listing
from study.cli.commands import schema, show
from study.config.catalog import shipped_studies
from tests.support import ROOT
from trainables.registry import METHODS


@pytest.fixture(autouse=True)
def in_examples(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(ROOT / "examples")


def test_names_every_study_and_method_with_defaults(capsys):
    listing.command()
    words = capsys.readouterr().out.split()
    assert {*shipped_studies(), *METHODS, "backbone=resnet18", "protocol=grouped"} <= set(words)


def test_json_has_types_and_defaults(capsys):
    listing.command(as_json=True)
    listed = json.loads(capsys.readouterr().out)
    assert set(listed["studies"]) == set(shipped_studies())
    assert listed["methods"]["classifier"]["parameters"]["lr"] == {"default": 0.001, "type": "number"}


def test_shows_a_users_method(capsys):
    listing.command("mixup:Mixup")
    assert ["alpha", "0.4", "number"] in [line.split() for line in capsys.readouterr().out.splitlines()]


def test_schema_takes_a_users_method(capsys):
    schema.command(["mixup:Mixup"])
    assert "alpha" in json.loads(capsys.readouterr().out)["properties"]["grid"]["properties"]


def test_suggests_the_nearest_method():
    with pytest.raises(StudyError, match="did you mean 'auxcnn'"):
        listing.command("auxcn")


def test_show_prints_the_file_as_it_is(capfdbinary):
    show.command("covidx_depth_sweep")
    assert capfdbinary.readouterr().out == shipped_studies()["covidx_depth_sweep"].read_bytes()
