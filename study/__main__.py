"""The `study` command. Each module of `study.commands` is a subcommand."""

import importlib
import pkgutil

import study.commands
from study.cli import new_app, run_app


def main() -> None:
    app = new_app("Hyperparameter studies for medical image classification.")
    for module in pkgutil.iter_modules(study.commands.__path__):
        app.command(module.name)(importlib.import_module(f"study.commands.{module.name}").command)
    run_app(app, "study")


if __name__ == "__main__":
    main()
