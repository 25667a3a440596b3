from study.execution.shipping import copy_own_methods


def test_a_method_travels_with_its_package_and_all_that_they_import_and_nothing_else(tmp_path, monkeypatch):
    needed = {
        "ward/__init__.py": "import ward_setup",
        "ward/net.py": "import torch, trainables\nfrom . import layers",
        "ward/layers.py": "",
        "ward_setup.py": "",
    }
    home, target = tmp_path / "home", tmp_path / "target"
    (home / "ward").mkdir(parents=True)
    for name, text in {**needed, "ward/unrelated.py": "", "patients.csv": ""}.items():
        (home / name).write_text(text)
    monkeypatch.syspath_prepend(home)
    copy_own_methods(["classifier", "ward.net:Net"], target)
    assert {str(path.relative_to(target)): path.read_text() for path in target.rglob("*.*")} == needed
