"""`rearm hooks`: try the hooks, and look after their dead letters."""

from typing import Any

import click

from streams.cli.client import ask, daemon_options
from streams.cli.options import config_option, settings_from
from streams.errors import FatalError, UsageError

_PATH = "/v1/dead-letters"
_hook = click.argument("hook", required=False)


@click.group()
def hooks() -> None:
    """Test the hooks, and list or resend what they could not deliver."""


@hooks.command()
@config_option
@click.argument("names", nargs=-1, metavar="[HOOK]...")
def test(names: tuple[str, ...], **flags: Any) -> None:
    """Send a test incident, its update and its end through each hook. This does page."""
    from streams.config.hooks import WebhookHook
    from streams.hooks.status import Failure
    from streams.hooks.synthetic import send_test_incident

    settings = settings_from(flags)
    if not settings.hooks:
        raise UsageError("there are no hooks to test: give --config a file with [hooks.NAME]")
    if unknown := [name for name in names if name not in settings.hooks]:
        raise UsageError(f"no hook is named {unknown[0]!r}; there are {', '.join(settings.hooks)}")
    failures = 0
    for name in names or settings.hooks:
        error = send_test_incident(name, settings)
        click.echo(f"{name}: {f'failed: {error}' if error else 'delivered'}")
        if error is None:
            continue
        failures += 1
        if error.answer:
            click.echo(f"  The receiver said: {error.answer}")
        if error.failure is Failure.REFUSED and isinstance(settings.hooks[name], WebhookHook):
            click.echo(
                "  A webhook posts rearm's own JSON. For Slack, Discord, Teams or another service "
                'with a format of its own, use type = "apprise".'
            )
    if failures:
        raise FatalError(f"{failures} of {len(names or settings.hooks)} hooks failed")


@hooks.command()
@daemon_options
@_hook
def dead(hook: str | None, **flags: Any) -> None:
    """List the running daemon's dead letters, one JSON object a line."""
    import json

    for letter in ask("GET", _PATH, flags, hook=hook)["dead_letters"]:
        click.echo(json.dumps(letter))


@hooks.command()
@daemon_options
@_hook
def resend(hook: str | None, **flags: Any) -> None:
    """Have the running daemon send its dead letters again."""
    answer = ask("POST", f"{_PATH}/resend", flags, hook=hook)
    click.echo(f"Dead letters queued again: {answer['queued']}")


@hooks.command()
@daemon_options
@_hook
def discard(hook: str | None, **flags: Any) -> None:
    """Have the running daemon delete its dead letters."""
    click.echo(f"Dead letters deleted: {ask('DELETE', _PATH, flags, hook=hook)['deleted']}")
