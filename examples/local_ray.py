"""A Ray for the examples. A plain `ray.init()` listens on every interface and probes cloud metadata addresses."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Ray and MLflow read these as they are imported, so import this module first.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Loopback only.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_AUTH_MODE"] = "token"
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@contextmanager
def local_ray() -> Iterator[None]:
    import ray

    home = str(Path.home())
    # Ray's socket paths must stay under 108 bytes, which a deep TMPDIR would break.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        # With this file in their home, Ray's daemons take themselves for a launched cluster and probe no cloud.
        Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.setdefault("XDG_CACHE_HOME", f"{home}/.cache")  # Downloaded weights stay in their usual place.
        os.environ["HOME"] = scratch
        try:
            ray.init(address="local", include_dashboard=False, _temp_dir=f"{scratch}/ray")
        finally:
            os.environ["HOME"] = home
        try:
            yield
        finally:
            ray.shutdown()
