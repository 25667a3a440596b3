import shutil
import subprocess
import sys

from tests.support import ROOT

GATHER = "import pathlib, sys; from study.execution.ssh_client import _gather; " + (
    "print(_gather(pathlib.Path(sys.argv[1]), 'covidx_depth_sweep', [], ['--demo', '--dry-run', '--json']))"
)


def test_the_head_runs_the_users_copy_of_a_shipped_study_and_of_the_code(tmp_path):
    laptop, head = tmp_path / "laptop", tmp_path / "head"
    for package in ("study", "trainables", "dashboards", "search_spaces"):
        shutil.copytree(ROOT / package, laptop / package)
    study = laptop / "search_spaces/covidx_depth_sweep.yaml"
    study.write_text(study.read_text().replace("  repeats: 2", "  repeats: 1"))
    with (laptop / "trainables/auxcnn.py").open("a") as method:
        method.write("print('my own AuxCNN')\n")
    job = subprocess.check_output([sys.executable, "-c", GATHER, head], cwd=laptop, text=True).strip()

    (head / job / "results").mkdir()
    command = [sys.executable, "-m", "study.execution.ssh_main", "run", job]
    output = subprocess.check_output(command, cwd=head, env={"PYTHONPATH": str(ROOT)}, text=True)
    assert "my own AuxCNN" in output and '"trials": 10' in output
