"""`study ui`"""

from typing import Annotated

import typer

from study.cli.app import ClusterFile, Out


def command(
    study: Annotated[str | None, typer.Argument(help="The study to link to. Default: the latest.")] = None,
    out: Out = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
    cluster: ClusterFile = None,
) -> None:
    """Serve MLflow's interface on this machine alone, until Ctrl-C."""
    from study.store.output import Output
    from study.tracking.server_client import require_free, serve

    if cluster is None:
        serve(Output.at(out), study, port)
    else:
        from study.execution.ssh_client import tunnel

        require_free(port)
        tunnel(cluster, port, [*([f"--out={out}"] if out else []), *([study] if study else [])])
