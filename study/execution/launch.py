"""Starts Ray Tune in a process of its own. Its noise goes to a log, and the caller's Ray is left alone."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from study.children import end_child, start_child
from study.errors import StudyError
from study.folder import StudyFolder

_TUNE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    # glibc would hand each large tensor back to the kernel, and fault it in again on the next step.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
}


@dataclass(frozen=True)
class Trainer:
    process: subprocess.Popen
    scratch: Path
    log: Path

    def check(self) -> None:
        if self.process.poll() is not None:
            refusal = self.scratch / "refusal"
            if refusal.exists():
                raise StudyError(refusal.read_text())
            raise StudyError(f"Ray ended before the study did; see {self.log}. The same command goes on from here.")

    def resources(self) -> str | None:
        """The hardware that Ray found, once it has."""
        path = self.scratch / "resources"
        return path.read_text() if path.exists() else None


@contextmanager
def training(folder: StudyFolder, keys: list[str]) -> Iterator[Trainer]:
    """Trains the plan's fits `keys` until the block ends."""
    # Ray's socket paths must stay under 108 bytes, which a deep TMPDIR would break.
    with tempfile.TemporaryDirectory(prefix="medsweep-", dir="/tmp", ignore_cleanup_errors=True) as name:
        scratch, log = Path(name), folder.path / "ray.log"
        (scratch / "keys.json").write_text(json.dumps(keys))
        arguments = [str(folder.output.path), folder.name, name]
        process = start_child("study.execution.driver", arguments, log, _TUNE | _private_ray(scratch))
        try:
            yield Trainer(process, scratch, log)
        finally:
            end_child(process, patience=10)


def _private_ray(scratch: Path) -> dict[str, str]:
    """A Ray on loopback, with a token, that takes itself for a launched cluster and so probes no cloud."""
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    return {"HOME": str(scratch), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
