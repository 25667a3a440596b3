"""What the commands share: options, and the way that they end."""

import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from study.base.interpreter import collect_garbage_rarely, require_supported_system
from study.errors import StudyError

StudyName = Annotated[str, typer.Argument(metavar="STUDY", help="A shipped study's name, or a YAML file.")]
Out = Annotated[
    str | None,
    typer.Option(
        "--out", metavar="DIR", help="The folder of results, on a disk or in a bucket. Default: $STUDY_OUT or ./runs."
    ),
]
ClusterFile = Annotated[
    str | None, typer.Option("--cluster", metavar="FILE", help="Do it on the head of this `ray up` cluster.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


class Command(TyperCommand):
    """With `--slurm`, options that the command does not know are left in `context.args`, for sbatch."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--slurm" in args and any("--slurm" in parameter.opts for parameter in self.params):
            ctx.ignore_unknown_options = ctx.allow_extra_args = True
        return super().parse_args(ctx, args)


def new_app(help_text: str | None = None) -> typer.Typer:
    return typer.Typer(help=help_text, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def run_app(app: typer.Typer, name: str) -> None:
    """A mistake of the user's, or a refusal by the system, ends in one sentence and status 2."""
    collect_garbage_rarely()
    try:
        require_supported_system()
        for ending in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(ending) != signal.SIG_IGN:  # As under nohup.
                signal.signal(ending, lambda number, _: sys.exit(128 + number))
        app(prog_name=name)
    except (StudyError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
