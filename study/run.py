"""`python -m study.run STUDY`, the same as `study run STUDY`."""

from study.cli.app import Command, new_app, run_app
from study.cli.commands.run import command

if __name__ == "__main__":
    app = new_app()
    app.command(cls=Command)(command)
    run_app(app, "python -m study.run")
