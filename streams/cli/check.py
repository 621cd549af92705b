"""`rearm check`."""

from pathlib import Path

import click

from streams.errors import UsageError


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
    for name, hook in settings.hooks.items():
        if isinstance(hook, AppriseHook):
            try:
                revealed(hook.url)
            except UsageError as error:  # a file is often checked where its secrets are absent
                click.echo(f"hook {name!r}: its `url` is not checked: {error}", err=True)
            else:
                make_sender(name, settings, OutboxRecords()).close()
    click.echo(f"{file} is valid")
