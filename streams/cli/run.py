"""`rearm run`."""

from functools import partial
from typing import Any

import click

from streams.cli.options import engine_options, kafka_options, setting, settings_from
from streams.daemon.supervisor import reload_on_hangup, stop_on_signals
from streams.errors import UsageError


@click.command()
@kafka_options
@setting("--follow", "follow", "Read a growing JSON Lines file instead.", metavar="FILE")
@setting("--state", "state", "Folder for checkpoints.  [default: rearm-state]", metavar="DIR")
@setting(
    "--listen",
    "listen",
    "Address of the metrics, API and status page.  [default: 127.0.0.1:9788]",
    metavar="HOST:PORT",
)
@setting(
    "--public-url",
    "public_url",
    "Where people open the status page, for the links in alerts.  [default: from --listen]",
    metavar="URL",
)
@engine_options
def run(**flags: Any) -> None:
    """Watch Kafka topics or a growing file."""
    if flags["follow"] and flags["kafka__brokers"]:
        raise UsageError("give either --kafka or --follow, not both")
    stopping, hangups = stop_on_signals(), reload_on_hangup()
    settings = settings_from(flags)

    from streams import process

    process.run(
        settings, stopping, hangups, partial(settings_from, flags) if flags["config"] else None
    )
