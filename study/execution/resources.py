"""How much of the cluster a fit asks for."""

from collections.abc import Mapping

from study.errors import StudyError
from study.execution.spec import ResourcesSpec

_MOST_THREADS = 8


def choose_resources(spec: ResourcesSpec, found: Mapping[str, float], fits: int) -> dict[str, float]:
    """One-core fits side by side beat one wide fit, so a fit gets more cores only when some would idle."""
    cpus, gpus = int(found["CPU"]), found.get("GPU", 0)
    share = spec.gpus if spec.gpus is not None else min(gpus, 0.5)
    threads = spec.cpus or (1 if share else min(max(cpus // fits, 1), _MOST_THREADS))
    if threads > cpus or (share and not gpus):
        raise StudyError(f"Each fit asks for {threads} CPUs and {share:g} GPUs, but Ray found {describe(found)}.")
    return {"CPU": threads, "GPU": share}


def describe(found: Mapping[str, float]) -> str:
    return f"{found['CPU']:.0f} CPUs and {found.get('GPU', 0):.0f} GPUs"
