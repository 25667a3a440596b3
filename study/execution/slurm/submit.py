"""Submits a `--slurm` run from the login node, and follows it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from study.base.hashing import digest, file_digest
from study.errors import StudyError
from study.execution.slurm import batch
from study.store.output import StudyFolder

_POLL_SECONDS = 5
_WARNING_SECONDS = 30
_ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}


@dataclass(frozen=True)
class Job:
    """`arguments` are those of `study run`, and `file` is the study file that they name."""

    folder: StudyFolder
    file: Path
    arguments: list[str]

    @property
    def name(self) -> str:
        """The same for the same command, which thus finds its job again."""
        mark = digest(self.folder.location, file_digest(self.file), self.arguments)[:8]
        return re.sub(r"[^\w.-]", "_", f"{self.folder.name}-{mark}")


def run_as_job(job: Job, sbatch_options: list[str], prefetch: Callable[[], None]) -> int:
    """Submit the job unless Slurm has it already, and print its log until it ends. Gives the study's status."""
    if not shutil.which("sbatch"):
        raise StudyError("--slurm needs Slurm's sbatch, which is not on the PATH; run it on a login node.")
    if any(re.match(r"-[oeJ]|--(output|error|job-name|wrap)\b", option) for option in sbatch_options):
        raise StudyError(f"medsweep names the job and its log, which is in {job.folder.path}; leave out those options.")
    job_id = _slurm("squeue", "--me", "--noheader", "--format=%i", f"--name={job.name}").partition("\n")[0]
    if not job_id:
        prefetch()
        job_id = _submit(job, sbatch_options)
    print(f"Slurm job {job_id} runs with or without this command. To stop it: scancel {job_id}", flush=True)
    try:
        return _follow(job_id, job.folder.path / f"slurm-{job_id}.log")
    except KeyboardInterrupt:
        print("The job goes on. The same command follows it again.", file=sys.stderr)
        raise


def _submit(job: Job, sbatch_options: list[str]) -> str:
    job.folder.path.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-u", "-m", batch.__name__, job.folder.output.location, *job.arguments]
    answer = _slurm(
        "sbatch",
        "--parsable",
        "--requeue",
        f"--signal=B:{batch.WARNING.name.removeprefix('SIG')}@{_WARNING_SECONDS}",
        f"--job-name={job.name}",
        f"--output={str(job.folder.path).replace('%', '%%')}/slurm-%j.log",
        "--open-mode=append",
        f"--wrap=exec {shlex.join(command)}",
        *sbatch_options,
    )
    if not (job_id := re.match(r"\d+", answer)):
        raise StudyError(f"sbatch submitted no job with the options {shlex.join(sbatch_options)}.")
    return job_id[0]


def _follow(job_id: str, log: Path) -> int:
    printed, said = 0, ""
    while True:
        state, reason, status = _state(job_id)
        if log.exists():
            with log.open("rb") as file:  # Opened anew, so that NFS shows what another node has written.
                file.seek(printed)
                printed += os.write(1, file.read())
        if state == "PENDING" and reason not in (said, "None"):
            said = reason
            print(f"Waiting in Slurm's queue ({reason}).", flush=True)
        if state == "COMPLETED" or (state == "FAILED" and status in (1, 2)):
            return status
        if state in _ENDED:
            raise StudyError(f"Slurm ended job {job_id} as {state}. The same command goes on from there.")
        time.sleep(_POLL_SECONDS)


def _state(job_id: str) -> tuple[str, str, int]:
    """The job's state, Slurm's reason for it, and its exit status."""
    described = _slurm("scontrol", "--oneliner", "show", "job", job_id)
    found = re.search(r" JobState=(\w+) Reason=(\S+).*? ExitCode=(\d+):", described)
    if not found:
        raise StudyError(f"Slurm's description of job {job_id} cannot be read: {described}")
    return found[1], found[2], int(found[3])


def _slurm(*command: str) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise StudyError(" ".join(done.stderr.split()) or f"{command[0]} failed.")
    return done.stdout.strip()
