"""`rearm drain`, `pin`, `bound`, `mute`, `restore`, `overrides` and `reload`."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

import click

from streams.cli.client import ask, daemon_options, note_other_owners
from streams.text import printable

# The name goes in a parameter, which no client or proxy rewrites.
_PATH = "/v1/experiments/-/overrides"
_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}
_PART = r"(\d+(?:\.\d+)?)([smhd])"

_Decorator: TypeAlias = Callable[[Callable[..., None]], Callable[..., None]]


def _seconds(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    seconds = sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, text))
    if not (seconds and re.fullmatch(f"(?:{_PART})+", text)):
        raise click.BadParameter(f"{text!r} is not a time like 90s, 30m, 2h, 1h30m or 7d")
    return seconds


def _lasting(
    help: str = "How long, like 30m or 2h.  [default: until restored]", **kind: Any
) -> _Decorator:
    return click.option("--for", "seconds", callback=_seconds, metavar="TIME", help=help, **kind)


def _share(flag: str, help: str) -> _Decorator:
    return click.option(flag, type=click.FloatRange(0, 1), metavar="SHARE", help=help)


_experiment, _arm = click.argument("experiment"), click.argument("arm")
_reason = click.option("--reason", help="Why, for the record.")


@click.command()
@_experiment
@_arm
@_lasting()
@_reason
@daemon_options
def drain(**given: Any) -> None:
    """Give an arm no traffic, and send no pages for it."""
    _tell("POST", kind="drain", **given)


@click.command()
@_experiment
@_arm
@_lasting()
@_reason
@daemon_options
def pin(**given: Any) -> None:
    """Give an arm all of the traffic."""
    _tell("POST", kind="pin", **given)


@click.command()
@_experiment
@_arm
@_share("--min", "The least share, from 0 to 1.")
@_share("--max", "The greatest share.")
@_lasting()
@_reason
@daemon_options
def bound(**given: Any) -> None:
    """Keep an arm's share of the traffic within bounds."""
    if given["min"] is None and given["max"] is None:
        raise click.UsageError("give --min, --max or both")
    _tell("POST", kind="bound", **given)


@click.command()
@_experiment
@_lasting("How long, like 30m or 2h.", required=True)
@_reason
@daemon_options
def mute(**given: Any) -> None:
    """Hold back an experiment's pages during maintenance."""
    _tell("POST", kind="mute", **given)


@click.command()
@_experiment
@click.argument("arm", required=False)
@_reason
@daemon_options
def restore(**given: Any) -> None:
    """End an arm's override, or without ARM the mute."""
    _tell("DELETE", **given)


@click.command()
@click.argument("experiment", required=False)
@daemon_options
def overrides(experiment: str | None, **flags: Any) -> None:
    """List the overrides in force, or one experiment's with its past ones."""
    if experiment is not None:
        _tell("GET", experiment=experiment, **flags)
        return
    found = ask("GET", "/v1/overrides", flags)["overrides"]
    note_other_owners("overrides", flags)
    for override in sorted(found, key=lambda each: each["experiment"]):
        click.echo(_line(override["experiment"], override))
    if not found:
        click.echo("No override is in force.")


@click.command()
@daemon_options
def reload(**flags: Any) -> None:
    """Have the running daemon read its settings again."""
    answer = ask("POST", "/v1/reload", flags)
    click.echo("The settings were reloaded.")
    if keys := answer["needs_restart"]:
        click.echo(f"These need a restart, and have not changed: {', '.join(keys)}")
    if answer["clustered"]:
        click.echo("Each other instance keeps its settings until it is reloaded too.")


def _tell(method: str, config: Any, listen: str | None, **parameters: Any) -> None:
    """Send a command, and show what is in force after it. A listing shows the past too."""
    found = ask(method, _PATH, {"config": config, "listen": listen}, **parameters)["overrides"]
    for override in found:
        if method == "GET" or not override["ended_at"]:
            click.echo(_line(parameters["experiment"], override))
    if method == "POST":
        new = found[-1]
        for old in found:
            if (old["arm"], old["ended_at"]) == (new["arm"], new["started_at"]):
                click.echo(f"This replaces {_line(parameters['experiment'], old)}")
    if all(override["ended_at"] for override in found):
        click.echo(printable(f"{parameters['experiment']}: no override is in force"))


def _line(experiment: str, override: dict[str, Any]) -> str:
    def time(key: str) -> str:
        return f"{override[key][:19].replace('T', ' ')} UTC"

    what = " ".join(filter(None, [override["kind"], override["arm"]]))
    if override["kind"] == "bound":
        what += f" to {override['min']:g}..{override['max']:g}"
    if override["ended_at"]:
        when = f"from {time('started_at')}, ended {time('ended_at')}"
    else:
        when = f"until {time('until') if override['until'] else 'restored'}"
    reason = f" ({override['reason']})" if override["reason"] else ""
    return printable(f"{experiment}: {what} {when}{reason}")
