"""A study file that is hostile or mistyped gets one short sentence."""

import subprocess
import sys

import pytest

from study import Study, StudyError
from study.config.study_file import parse_settings, read_spec
from tests.support import ROOT


def chain(form):
    lines = (f"  a{n + 1}: &a{n + 1} " + form.format(", ".join([f"*a{n}"] * 9)) for n in range(12))
    return "demo:\n  a0: &a0 {x: 1}\n" + "\n".join(lines)


HOSTILE = {
    "list bomb": (chain("[{}]"), "aliases written out"),
    "merge bomb": (chain("{{<<: [{}]}}"), "aliases written out"),
    "text bomb": (f"demo: {{a: &a {'x' * 50_000}, b: [{'*a,' * 5000}]}}", "aliases written out"),
    "circle": ("demo: &a {b: *a}", "inside the value"),
    "brackets": ("demo: " + "[" * 3000 + "]" * 3000, "nested more than"),
    "dashes": ("demo:\n" + "- " * 3000, "nested more than"),
    "deep aliases": ("demo: [&a0 1," + ",".join(f"&a{n + 1} [*a{n}]" for n in range(3000)) + "]", "nested more than"),
    "digits": ("seed: " + "9" * 5000, "100 digits"),
    "base 60": ("seed: 1" + ":59" * 5000, "100 digits"),
    "date": ("seed: 2024-13-45", "seed must be a valid integer"),
    "tagged date": ("seed: !!timestamp 2024-13-45", "plain values"),
    "tagged number": ("seed: !!int many", "not a valid int"),
    "escape": (r'description: "\UFFFFFFFF"', "not valid YAML"),
    "surrogate": (r'description: "\ud800"', "no character"),
    "large": ("# " + "x" * 300_000, "bytes at most"),
    "long key": ("? " + "k" * 50_000 + "\n: 1", "there is no key"),
}

UNDER_CAPS = """
import resource, sys
from pathlib import Path
from study.config.study_file import read_spec
from study.errors import StudyError

resource.setrlimit(resource.RLIMIT_DATA, (500_000_000, 500_000_000))
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
for path in sys.argv[1:]:
    try:
        read_spec(Path(path))
    except StudyError as error:
        print(error)
"""


def test_hostile_files_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    for name, (text, _) in HOSTILE.items():
        (tmp_path / name).write_text(f"data: scans\n{text}\n")
    command = [sys.executable, "-c", UNDER_CAPS, *(tmp_path / name for name in HOSTILE)]
    process = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert process.returncode == 0, process.stderr[-1000:]
    for line, (_, cause) in zip(process.stdout.splitlines(), HOSTILE.values(), strict=True):
        assert cause in line and len(line) < 500


def test_set_has_the_same_limits():
    with pytest.raises(StudyError, match="nested more than"):
        parse_settings(["lr=" + "[" * 3000])


def test_dates_are_text_and_ordinary_aliases_work(tmp_path):
    arms = "{a: &a {lr: 1e-3}, b: {<<: *a, epochs: 2}}"
    (tmp_path / "s.yaml").write_text(f"data: 2024-01-31\ndescription: 2024-13-45\ngrid: {{arm: {arms}}}")
    spec = read_spec(tmp_path / "s.yaml")
    assert (spec.data.name, spec.description) == ("2024-01-31", "2024-13-45")
    assert spec.grid["arm"]["b"] == {"lr": 1e-3, "epochs": 2}


@pytest.mark.parametrize("setting", ["description: yes", "split: {hold_out: [NO]}", "grid: {arm: {on: {}, off: {}}}"])
def test_a_name_that_yaml_reads_as_true_or_false_gets_a_hint(tmp_path, setting):
    (tmp_path / "s.yaml").write_text(f"data: scans\nparams: {{method: classifier}}\n{setting}")
    with pytest.raises(StudyError, match="in quotes"):
        Study.load(tmp_path / "s.yaml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("data: scans\nparams:\n\tlr: 1", "Line 3 has a tab"),
        ("data:\xa0scans\nseed: 1", "Line 1 has a no-break space"),
        ("```yaml\ndata: scans\n```", "Line 1 has the ```"),
        ("# To do", "it is empty"),
    ],
)
def test_text_that_was_pasted_or_left_out_is_named(tmp_path, text, cause):
    (tmp_path / "s.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(StudyError, match=cause):
        read_spec(tmp_path / "s.yaml")
