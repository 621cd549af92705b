"""The flags that `run` and `replay` share, and the setting that each overrides."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from streams.config.settings import Settings

_Command = TypeVar("_Command", bound=Callable[..., Any])

config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="REARM_CONFIG",
    help="TOML settings. Flags override REARM_* variables, which override the file.",
)


class _Repeatable(click.types.StringParamType):
    def split_envvar_value(self, rv: str) -> list[str]:
        """A variable holds one value, since fields and values may have spaces in them."""
        return [rv]


REPEATABLE: dict[str, Any] = {"multiple": True, "type": _Repeatable()}


def setting(flag: str, key: str, help: str, **kind: Any) -> Callable[[_Command], _Command]:
    """Declare a flag, and its REARM_ variable, that override the dotted `key` of the file."""
    return click.option(
        flag,
        key.replace(".", "__"),
        envvar="REARM_" + flag.split("/")[0].lstrip("-").replace("-", "_").upper(),
        default=None,
        help=help,
        **kind,
    )


def _field(name: str, meaning: str, **kind: Any) -> Callable[[_Command], _Command]:
    help = f"Field that holds {meaning}."
    return setting(f"--{name}", f"fields.{name}", help, metavar="FIELD", **kind)


def _value(name: str, meaning: str) -> Callable[[_Command], _Command]:
    help = f"A value of the reward field that {meaning}. Repeatable."
    return setting(f"--{name}", f"fields.{name}", help, metavar="VALUE", **REPEATABLE)


def engine_options(command: _Command) -> _Command:
    """Add the shared flags. The command hands all that it does not name to `settings_from`."""
    options: list[Callable[[_Command], _Command]] = [
        config_option,
        _field("experiment", "the experiment's name; several are joined by /", **REPEATABLE),
        _field("arm", "the arm's name; several are joined by /", **REPEATABLE),
        _field("reward", "the reward"),
        _field("trials", "the number of trials that the reward sums"),
        _field("time", "the time"),
        _field("id", "the id that a decision and its outcome share (usually decision_id)"),
        setting(
            "--wait",
            "defaults.wait_seconds",
            "A decision with no outcome after this long is a failure.  [default: 600]",
            type=click.FloatRange(0, min_open=True),
            metavar="SECONDS",
        ),
        _field("each", "a list of events"),
        setting("--single-arm", "fields.single_arm", "Events name no arm.", is_flag=True),
        _value("success", "counts as 1; with no other values given, the rest count as 0"),
        _value("failure", "counts as 0"),
        _value("pending", "means that the outcome is not known yet"),
        _value("skip", "is left out"),
        setting(
            "--where",
            "fields.where",
            "Only events with, or with != without, this value count. Repeatable.",
            metavar="FIELD=VALUE",
            **REPEATABLE,
        ),
        setting(
            "--continuous",
            "defaults.continuous",
            "Rewards are any finite numbers, such as latencies or revenue.",
            is_flag=True,
        ),
        setting(
            "--range",
            "defaults.range",
            "Rewards are any numbers in this range; others are clipped.",
            type=(float, float),
            metavar="LOW HIGH",
        ),
        setting(
            "--lower-is-better",
            "defaults.lower_is_better",
            "Rewards are errors, costs or delays.",
            is_flag=True,
        ),
        *(
            setting(
                f"--bad-{side}",
                f"defaults.bad_{side}",
                f"A reward {side} this is a failure, and any other a success.",
                type=float,
                metavar="X",
            )
            for side in ("above", "below")
        ),
        setting(
            "--delta",
            "defaults.delta",
            "Chance of a false alarm, per arm and stationary stretch.  [default: 0.01]",
            type=click.FloatRange(0, 1, min_open=True, max_open=True),
        ),
        setting(
            "--restart",
            "defaults.restart",
            "After a change, restart that arm or all arms.  [default: local]",
            type=click.Choice(["local", "global"], case_sensitive=False),
        ),
        setting(
            "--policy",
            "defaults.policy",
            "Policy backend, and its options.  [default: glr-klucb]",
            metavar="NAME[:KEY=VALUE,...]",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def kafka_options(command: _Command) -> _Command:
    """Add the flags that say which topics to read."""
    options: list[Callable[[_Command], _Command]] = [
        setting("--kafka", "kafka.brokers", "Brokers to read from.", metavar="HOST:PORT"),
        setting(
            "--topic",
            "kafka.topic",
            "Topic of reward events. Repeatable.",
            metavar="NAME",
            **REPEATABLE,
        ),
        setting(
            "--from-beginning",
            "kafka.from_beginning",
            "When a topic is first read, start with what it already holds.",
            is_flag=True,
        ),
        setting(
            "--registry",
            "registry.url",
            "Schema Registry of Avro or Protobuf events.",
            metavar="URL",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def spelling_options(command: _Command) -> _Command:
    """Add the flags that say how a file spells dates and numbers."""
    dates = click.option(
        "--dates",
        type=click.Choice(["day-first", "month-first", "year-first"]),
        help="How to read 01/02/2024 or 24-03-09, if the file does not tell.",
    )
    decimal = click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        help="How to read 1,200, if the file does not tell.",
    )
    return dates(decimal(command))


def settings_from(flags: Mapping[str, Any], only: Collection[str] | None = None) -> "Settings":
    from streams.config.loading import load_settings

    overrides: dict[str, Any] = {}
    for name, value in flags.items():
        if name != "config" and value not in (None, ()):
            section, _, key = name.rpartition("__")
            (overrides.setdefault(section, {}) if section else overrides)[key] = value
    return load_settings(flags["config"], overrides, only)
