"""The entry point. Subcommands load on demand, so that `--help` is quick."""

import importlib
import logging
import os
from typing import Any

import click

from streams.errors import FatalError, UsageError

COMMANDS = (
    "demo",
    "inspect",
    "run",
    "replay",
    "simulate",
    "plan",
    "check",
    "incidents",
    "hooks",
    "state",
)
CONTROLS = ("drain", "pin", "bound", "mute", "restore", "overrides", "reload")


class _Commands(click.Group):
    """Each subcommand is the function of its name in the module of its name, or in `controls`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS, *CONTROLS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = "controls" if cmd_name in CONTROLS else cmd_name
        command: click.Command = getattr(importlib.import_module(f"streams.cli.{module}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (UsageError, FatalError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rearm")
def main() -> None:
    """Watch bandit rewards, find changes, restart the policy, and page when it matters."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    for package in ("streams", "bandit_policy", "detector"):
        logging.getLogger(package).setLevel(logging.INFO)
    # Once numpy is imported, its BLAS would keep every other core spinning for a tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
