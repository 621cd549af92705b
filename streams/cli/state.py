"""`rearm state`: take the state from the local folder to Kafka, or back."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from streams.cli.options import REPEATABLE, config_option, setting, settings_from
from streams.errors import UsageError


@click.group()
def state() -> None:
    """Move the state between the local folder and Kafka."""


def _command(function: Callable[..., None]) -> click.Command:
    options: list[Callable[[Any], Any]] = [
        click.option("--replace", is_flag=True, help="Overwrite state at the destination."),
        setting("--state", "state", "The local state folder.", metavar="DIR"),
        setting("--topic", "kafka.topic", "A topic of rewards.", metavar="NAME", **REPEATABLE),
        setting("--kafka", "kafka.brokers", "The brokers.", metavar="HOST:PORT"),
        config_option,
    ]
    for option in options:
        function = option(function)
    return state.command()(function)


@_command
def to_kafka(replace: bool, **flags: Any) -> None:
    """Copy the stopped daemon's local state to its state topic."""
    _copy(flags, "kafka", replace)


@_command
def to_local(replace: bool, **flags: Any) -> None:
    """Copy the stopped group's state from Kafka to the local folder."""
    _copy(flags, "local", replace)


def _copy(flags: dict[str, Any], destination: str, replace: bool) -> None:
    from streams.kafka.store import KafkaStore
    from streams.kafka.transfer import check_idle, copy_state
    from streams.state.sqlite import SqliteStore

    settings = settings_from(flags)
    if settings.kafka is None:
        raise UsageError("name the topic: give --kafka and --topic, or --config with [kafka]")
    if settings.kafka.shards > 1:
        raise UsageError("a local folder holds one shard, so this needs shards = 1")
    if settings.kafka.group_problem:
        raise UsageError(settings.kafka.group_problem)
    check_idle(settings.kafka)
    with (
        closing(SqliteStore(Path(settings.state))) as local,
        closing(KafkaStore(settings.kafka)) as remote,
    ):
        if destination == "kafka":
            count, where = copy_state(local, remote, replace=replace), settings.kafka.state_topic
        else:
            count, where = copy_state(remote, local, replace=replace), settings.state
    click.echo(f'Copied {count} records to {where}. Now set state = "{destination}" in [kafka].')
