"""Starts the Ray that a run uses when it is given no cluster. `driver_client` has set its environment."""

import contextlib
import ipaddress
from pathlib import Path

import psutil

from study.errors import StudyError
from study.execution.ray_private import init_minimal_ray
from study.execution.resources import Node
from study.execution.slurm.allocation import add_other_nodes, other_nodes


def start_private_ray(scratch: Path, node: Node) -> None:
    """Ray is told what `node` has, since it would count cores and GPUs that this process cannot use."""
    init_minimal_ray(scratch / "ray", node.cpus, node.gpus)
    if other_nodes():
        add_other_nodes(scratch)
    elif exposed := _listening_beyond_loopback():
        raise StudyError(
            f"Ray must listen on this machine only, but it opened {', '.join(exposed[:3])}, so it was stopped. "
            "Reinstall medsweep to get the version of Ray that it was tested with."
        )


def _listening_beyond_loopback() -> list[str]:
    """The addresses at which this process or a descendant can be reached from other machines."""
    exposed = []
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            for connection in process.net_connections("tcp"):
                ip, port = connection.laddr
                is_loopback = ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback
                if connection.status == psutil.CONN_LISTEN and not is_loopback:
                    exposed.append(f"{ip}:{port}")
    return exposed
