"""Submits a `--cluster` run from the user's machine. It reaches the head over ssh, through Ray's launcher."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from study.base.hashing import digest, file_digest
from study.base.processes import kill_tree
from study.base.source_code import import_from
from study.config.catalog import find_study, shipped_studies
from study.config.study_file import override, parse_settings, read_spec
from study.errors import StudyError
from study.execution import ssh_main
from study.execution.ray_private import CLUSTER_LAUNCHER
from study.execution.shipping import copy_code
from study.store.output import DEFAULT_OUT, Output
from study.store.result_files import withdraw_results
from study.store.sources import CLUSTER_JOBS, job_name

# Tells the head's lines from the launcher's.
_MARK = "@medsweep@"


def submit(cluster: str, study: str, settings: list[str], options: list[str]) -> int:
    """Start the study on the head, or find it running there; follow it, and bring its results. Gives its status."""
    results = Path(DEFAULT_OUT, _cluster_name(cluster)).absolute()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        job = _gather(scratch / "up", study, settings, options)
        _launcher("rsync-up", cluster, f"{scratch / 'up'}/", f"{CLUSTER_JOBS}/")
        try:
            _on_head(cluster, [ssh_main.__name__, "follow", f"{CLUSTER_JOBS}/{job}", cluster])
        except KeyboardInterrupt:
            print("The study goes on. The same command follows it again.", file=sys.stderr)
            raise
        _launcher("rsync-down", cluster, f"{CLUSTER_JOBS}/{job}/results/", f"{scratch / 'down'}/")
        if not (status := scratch / "down" / "status").exists():
            raise StudyError("The study was stopped on the head. The same command goes on from there.")
        for folder in (path for path in status.parent.iterdir() if path.is_dir()):
            Output.at(results).create()
            withdraw_results(results / folder.name)
            shutil.copytree(folder, results / folder.name, dirs_exist_ok=True)
            print(f"Copied to {results / folder.name}")
        return int(status.read_text())


def tunnel(cluster: str, port: int, options: list[str]) -> None:
    """The port is the same at both ends, so the link that the head prints is right here too."""
    _cluster_name(cluster)
    _on_head(cluster, ["study", "ui", f"--port={port}", *options], f"--port-forward={port}")
    raise StudyError("MLflow is no longer served from the head.")


def _cluster_name(cluster: str) -> str:
    try:
        return Path(yaml.safe_load(Path(cluster).read_bytes())["cluster_name"]).name
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        raise StudyError(f"--cluster must be a file for `ray up`, with a cluster_name, not {cluster!r}.") from None


def _gather(parent: Path, study: str, settings: list[str], options: list[str]) -> str:
    """Lay out the study and the user's code in a folder named by its content, so that the same command finds the same
    job. The head's own copy of medsweep is as old as the last `ray up`.
    """
    file, job = find_study(study), parent / "job"
    spec = override(read_spec(file), parse_settings(settings), "--set")
    (job / "files").mkdir(parents=True)
    import_from(file.parent)
    copy_code(spec.all_methods(), job / "files")
    shutil.copyfile(file, job / "files" / file.name)
    for setting in (*spec.settings(), *(pretraining.params for pretraining in spec.pretraining.values())):
        weights = Path(str(setting.get("weights")))
        if not weights.is_absolute() and ".." not in weights.parts and (file.parent / weights).is_file():
            (job / "files" / weights).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file.parent / weights, job / "files" / weights)
    order = {"study": study if study in shipped_studies() else None, "file": file.name}
    (job / "job.json").write_text(json.dumps({**order, "options": [*options, *(f"--set={s}" for s in settings)]}))
    content = digest({str(path.relative_to(job)): file_digest(path) for path in job.rglob("*") if path.is_file()})
    return job.rename(parent / job_name(file, content)).name


def _on_head(cluster: str, module: list[str], *options: str) -> None:
    command = f"python -u -m {shlex.join(module)} 2>&1 | sed -u 's/^/{_MARK}/'"
    _launcher("exec", cluster, *options, command)


def _launcher(verb: str, cluster: str, *arguments: str) -> None:
    """Prints the head's lines. The launcher's own are shown only if it fails."""
    process = subprocess.Popen(
        [*CLUSTER_LAUNCHER, verb, cluster, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, "RAY_USAGE_STATS_ENABLED": "0"},
        text=True,
        errors="replace",
    )
    last = ""
    try:
        for line in process.stdout or ():
            if line.startswith(_MARK):
                print(line.removeprefix(_MARK), end="", flush=True)
            elif line.strip():
                last = line.strip()
        if process.wait():
            remedy = f"If `ray up {cluster}` has run, a submitted study goes on, and the same command follows it"
            raise StudyError(f"The cluster's head cannot be reached ({last}). {remedy}.")
    finally:
        kill_tree(process)
