"""`rearm check`."""

from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def check(file: Path) -> None:
    """Check a settings file without starting anything."""
    from streams.config.loading import load_settings
    from streams.experiments.profiles import Profiles

    Profiles(load_settings(file))  # each backend checks its own options
    click.echo(f"{file} is valid")
