"""`rearm inspect`: look at a sample, and suggest the flags that read it."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from streams.cli.options import engine_options, kafka_options, settings_from, spelling_options
from streams.errors import UsageError

if TYPE_CHECKING:
    from streams.config.settings import Settings

_ONLY_FOR_TOPICS = {"kafka", "topic", "from-beginning", "registry"}
_ONLY_FOR_FILES = {"dates", "decimal"}


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1)
@kafka_options
@engine_options
@spelling_options
@click.option(
    "--sample",
    "count",
    type=click.IntRange(1),
    default=10_000,
    metavar="N",
    help="How many messages or rows to read.  [default: 10000]",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def inspect(files: tuple[str, ...], count: int, as_json: bool, **options: Any) -> None:
    """Show what a topic or files hold, and the flags that would read them.

    Reads a sample and changes nothing. A FILE may be a folder, or - for standard input.
    """
    from streams.inspection import report
    from streams.inspection.sample import FileSample, Sample
    from streams.inspection.suggestion import Inspector

    names = {option.opts[0][2:]: option.name for option in inspect.params if option.name in options}
    given = {flag: options[name] for flag, name in names.items() if options[name] not in (None, ())}

    for flag in given.keys() & (_ONLY_FOR_TOPICS if files else _ONLY_FOR_FILES):
        # A variable such as REARM_KAFKA may be set for the daemon, and is no mistake here.
        source = click.get_current_context().get_parameter_source(str(names[flag]))
        if source is click.core.ParameterSource.COMMANDLINE:
            raise UsageError(f"--{flag} is for {'a topic, not for' if files else 'reading'} files")
        del given[flag]

    def settings_of(flags: Mapping[str, Any]) -> "Settings":
        named = {names[flag]: flags[flag] for flag in flags if flag not in _ONLY_FOR_FILES}
        return settings_from({"config": None} | named)

    settings = settings_of(given)
    with ExitStack() as stack:
        sample: Sample
        if files or settings.follow:
            sample = FileSample(files or [str(settings.follow)], settings, count, stack)
        elif settings.kafka:
            from streams.inspection.topic import TopicSample

            sample = TopicSample(settings.kafka, settings, count)
        else:
            raise UsageError("nothing to inspect: give a FILE, or --kafka HOST:PORT --topic NAME")
        paths = [f"./{name}" if name != "-" and name.startswith("-") else name for name in files]
        command = ["rearm", "replay", *paths] if files else ["rearm", "run"]
        summary = report.summary(Inspector(sample, count, given, settings_of).inspect(), command)
    click.echo(json.dumps(summary) if as_json else "\n".join(report.text_lines(summary)))
