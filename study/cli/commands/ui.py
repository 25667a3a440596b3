"""`study ui`"""

from typing import Annotated

import typer

from study.cli.app import ClusterFile, Out


def command(
    study: Annotated[str | None, typer.Argument(help="The study to link to. Default: the latest.")] = None,
    out: Out = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1, or the next free one.")] = 5000,
    cluster: ClusterFile = None,
    forwarded: Annotated[bool, typer.Option(hidden=True, help="ssh forwards --port, so no other will do.")] = False,
) -> None:
    """Serve MLflow's interface to you alone, until Ctrl-C."""
    from study.store.output import Output
    from study.tracking.server_client import free_port, serve

    if cluster is None:
        serve(Output.at(out), study, port, or_next=not forwarded)
    else:
        from study.execution.ssh_client import tunnel

        tunnel(
            cluster, free_port(port), ["--forwarded", *([f"--out={out}"] if out else []), *([study] if study else [])]
        )
