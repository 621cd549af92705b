"""`rearm check`."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streams.errors import UsageError

if TYPE_CHECKING:
    from streams.config.settings import Settings


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def check(file: Path) -> None:
    """Check a settings file without starting anything."""
    from streams.config.hooks import AppriseHook, revealed
    from streams.config.loading import load_settings
    from streams.experiments.profiles import Profiles
    from streams.hooks.records import OutboxRecords
    from streams.hooks.senders import make_sender

    settings = load_settings(file)
    Profiles(settings)  # each backend checks its own options
    _check_extras(settings)
    for name, hook in settings.hooks.items():
        if isinstance(hook, AppriseHook):
            try:
                revealed(hook.url)
            except UsageError as error:  # a file is often checked where its secrets are absent
                click.echo(f"hook {name!r}: its `url` is not checked: {error}", err=True)
            else:
                make_sender(name, settings, OutboxRecords()).close()
    click.echo(f"{file} is valid")


def _check_extras(settings: "Settings") -> None:
    """Load what `run` would. Each of these raises `UsageError` if its extra is not installed."""
    if settings.kafka and settings.kafka.uses_aws_iam:
        importlib.import_module("streams.kafka.aws")
    if settings.kafka and not settings.follow:
        from streams.kafka.readers import reader_class

        reader_class(settings.kafka)
    if settings.registry and not settings.follow:
        importlib.import_module("streams.decoding.registry.schemas")
