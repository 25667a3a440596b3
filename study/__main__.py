"""The `study` command. Each module of `study.cli.commands` is a subcommand."""

import importlib
import pkgutil

from study.cli import commands
from study.cli.app import Command, new_app, run_app


def main() -> None:
    app = new_app("Hyperparameter studies for medical image classification.")
    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name, cls=Command)(importlib.import_module(f"{commands.__name__}.{module.name}").command)
    run_app(app, "study")


if __name__ == "__main__":
    main()
