"""`rearm incidents`: the running daemon's incidents, open and past."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import click

from streams.cli.client import ask, daemon_options, note_other_owners


@click.command()
@daemon_options
@click.argument("experiment", required=False)
@click.option("--id", "incident", metavar="ID", help="Show this incident, with its timeline.")
@click.option("--open", "only_open", is_flag=True, help="Leave out those that are resolved.")
@click.option(
    "--limit", type=click.IntRange(0), default=50, show_default=True, help="At most; 0 is all."
)
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line, with every field.")
def incidents(
    experiment: str | None,
    incident: str | None,
    only_open: bool,
    limit: int,
    as_json: bool,
    **flags: Any,
) -> None:
    """List the running daemon's incidents: the open ones, then the latest."""
    from streams.text import printable

    if incident:
        found = [ask("GET", f"/v1/incidents/{quote(incident, safe='')}", flags)]
        lines = _in_full(found[0])
    else:
        query = {"experiment": experiment or "", "limit": limit}
        query["state"] = "open" if only_open else "all"
        answer = ask("GET", "/v1/incidents", flags, **query)
        found, lines = answer["incidents"], _listing(answer)
        note_other_owners("incidents", flags)
        if experiment and not answer["total"]:  # this fails if the name is unknown
            ask("GET", "/v1/experiments/-", flags, experiment=experiment, limit=1)
    for line in map(json.dumps, found) if as_json else map(printable, lines):
        click.echo(line)


def _listing(answer: dict[str, Any]) -> Iterator[str]:
    for each in answer["incidents"]:
        yield _heading(each)
        yield f"  {each['summary']}"
    if not answer["total"]:
        yield "No incidents."
    elif (rest := answer["total"] - len(answer["incidents"])) > 0:
        yield f"And {rest:,} more; --limit 0 lists them all."


def _in_full(incident: dict[str, Any]) -> Iterator[str]:
    yield _heading(incident)
    yield incident["summary"]
    yield incident["url"]
    yield ""
    for entry in incident["timeline"]:
        yield f"{_time(entry['at'])}  {entry['step']:<10}  {entry['summary']}"
    if omitted := incident["omitted_entries"]:
        yield f"{omitted:,} entries from the middle are not kept."


def _heading(incident: dict[str, Any]) -> str:
    resolved = incident["resolved_at"]
    state = f"{incident['reason']} {_time(resolved)}" if resolved else "OPEN"
    return f"{incident['id']}  opened {_time(incident['opened_at'])}  {state}"


def _time(text: str | None) -> str:
    return f"{text[:10]} {text[11:19]} UTC" if text else "at an unknown time"
