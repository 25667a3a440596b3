import shutil
import subprocess
import sys

from study.execution.ssh_client import _gather
from study.store.output import Output
from study.store.sources import CLUSTER_JOBS, record_source
from tests.support import ROOT, write_study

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


def test_two_files_of_one_name_stay_two_studies_on_the_head_however_they_are_edited(tmp_path):
    output = Output.at(tmp_path / "runs")

    def folder(home, epochs):
        (tmp_path / home).mkdir(exist_ok=True)
        file = write_study(tmp_path / home / "study.yaml", "scans", {"epochs": epochs})
        sent = tmp_path / CLUSTER_JOBS / _gather(tmp_path / CLUSTER_JOBS, str(file), [], []) / "files/study.yaml"
        name = output.folder_for("study", sent).name
        record_source(output.files, name, "study", sent)
        return name

    folders = [folder("lung", 1), folder("skin", 1), folder("skin", 2), folder("lung", 2)]
    assert folders == ["study", "skin-study", "skin-study", "study"]
