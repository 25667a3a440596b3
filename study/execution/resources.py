"""What a cluster has or can grow to, and how much of it a fit asks for."""

from collections.abc import Sequence
from dataclasses import dataclass

from study.errors import StudyError
from study.execution.spec import ResourcesSpec

MOST_THREADS = 8
# For workers: glibc would hand each large tensor back to the kernel, and fault it in again on the next step.
KEPT_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int


@dataclass(frozen=True)
class Request:
    """One worker process. On a GPU it has the whole card, and its fits share that: processes would only take turns.

    `lanes` is how many fits the study wants on a card at once; None leaves that to their estimated memory.
    """

    threads: int
    gpu: bool
    lanes: int | None = None

    def slots(self, node: Node) -> int:
        return min(node.cpus // self.threads, node.gpus) if self.gpu else node.cpus // self.threads


def choose_request(spec: ResourcesSpec, nodes: Sequence[Node], fits: int) -> Request:
    """One-core fits side by side beat one wide fit, so a fit gets more cores only when some would idle.

    The threads follow from the largest node, so that a node's coming or going changes no result.
    """
    gpu = any(node.gpus for node in nodes) if spec.gpus is None else spec.gpus > 0
    threads = spec.cpus or (1 if gpu else min(max(max(node.cpus for node in nodes) // fits, 1), MOST_THREADS))
    request = Request(threads, gpu, int(1 / spec.gpus + 1e-9) if spec.gpus else None)
    if not any(request.slots(node) for node in nodes):
        kinds = "; ".join(sorted({describe([node]).partition(": ")[2] for node in nodes}))
        wanted = _count(threads, "CPU") + (" and a GPU" if gpu else "")
        raise StudyError(f"Each fit asks for {wanted}, which no node has (they have {kinds}); lower `resources`.")
    return request


def describe(nodes: Sequence[Node]) -> str:
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    return f"{_count(len(nodes), 'node')}: {_count(cpus, 'CPU')} and {_count(gpus, 'GPU')}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
