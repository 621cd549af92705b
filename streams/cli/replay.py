"""`rearm replay`: run the engine over finished logs."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import click

from streams.cli.options import engine_options, settings_from, spelling_options
from streams.cli.outputs import check_outputs
from streams.errors import UsageError

_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@engine_options
@spelling_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON event a line.")
@click.option("--plot", metavar="FILE.png", type=_OUTPUT, help="Draw rates, levels and incidents.")
@click.option(
    "--rejects", "reject_path", metavar="FILE", type=_OUTPUT, help="List every rejected row there."
)
def replay(
    files: tuple[str, ...],
    dates: str | None,
    decimal: str | None,
    as_json: bool,
    plot: Path | None,
    reject_path: Path | None,
    **flags: Any,
) -> None:
    """Find the changes and incidents in finished logs.

    Reads CSV, TSV, JSON and Parquet, with or without gzip. A FILE may be a folder, or - for
    standard input.
    """
    settings = settings_from(flags)
    check_outputs(files, plot, reject_path)

    from streams.replay import report, run
    from streams.replay.rejects import Rejects
    from streams.sources.files.formats import spelling_of
    from streams.sources.files.logs import Logs
    from streams.text import printable

    spelling = spelling_of(settings, dates, decimal)
    with ExitStack() as stack:
        logs = stack.enter_context(
            Logs(files, settings.fields, settings.limits, spelling, settings.measured)
        )
        with (
            _writing(reject_path),
            _listing(reject_path) as listing,
            _progress("Replaying") as progress,
        ):
            rejects = Rejects(logs, listing)
            result = run.replay(logs, settings, rejects, progress)
        for problem in rejects.report(result.accepted):
            click.echo(printable(problem), err=True)
        if not result.accepted:
            why = f": the settings leave out {result.filtered:,}; see `rearm inspect`"
            raise UsageError(f"no usable row in {', '.join(files)}{why if result.filtered else ''}")
        if plot:
            from streams.replay.plot import draw_replay

            with _writing(plot), _progress("Plotting") as progress:
                draw_replay(result, progress).savefig(plot, format=plot.suffix[1:] or "png")
    # If the reader of a pipe has gone, click ends the process quietly.
    for line in (report.json_lines if as_json else report.text_lines)(
        result, rejects.counts.total()
    ):
        click.echo(line)


@contextmanager
def _listing(path: Path | None) -> Iterator[IO[bytes] | None]:
    """Rows out of order start the list again, which a pipe or a device cannot do."""
    if path is None:
        yield None
        return
    with path.open("wb") as target, tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        shutil.copyfileobj(draft, target)


@contextmanager
def _writing(path: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path or error.filename}: {error.strerror}") from None


@contextmanager
def _progress(label: str) -> Iterator[Callable[[float], None]]:
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=1)
        yield lambda done: bar.update(task, completed=done)
