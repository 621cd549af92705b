"""Replays a data frame or files for a Python caller."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import Any

import polars as pl

from streams.cli.options import settings_from
from streams.errors import UsageError
from streams.notebook.keywords import flags_from, in_keywords
from streams.notebook.result import ReplayResult
from streams.replay import run
from streams.replay.rejects import Rejects
from streams.sources.files.formats import spelling_of
from streams.sources.files.logs import Logs


def replay(data: Any, /, **options: Any) -> ReplayResult:
    """Find the changes and incidents in a finished log, as `rearm replay` does.

    Parameters
    ----------
    data
        A pandas or polars frame, the path of a file or folder, or a list of paths.
    options
        The command's flags, with underscores: `arm="carrier"`, `reward="on_time"`, `time="at"`,
        `lower_is_better=True`, `range=(0, 30)`, `config="rearm.toml"` and so on. A flag that can be
        repeated takes a value or a list.

    Raises `ValueError` if the values or the data are unusable. Rows that are rejected cost only
    themselves, and give a warning.
    """
    flags = flags_from(options)
    dates, decimal = flags.pop("dates"), flags.pop("decimal")
    try:
        settings = settings_from(flags)
        spelling = spelling_of(settings, dates, decimal)
        with _hints() as hints:
            sources = _sources(data)
            logs = Logs(sources, settings.fields, settings.limits, spelling, settings.measured)
            rejects = Rejects(logs)
            played = run.replay(logs, settings, rejects, lambda done: None)
    except UsageError as error:
        raise ValueError(in_keywords(str(error))) from None
    for hint in dict.fromkeys(record.getMessage() for record in hints):
        warnings.warn(in_keywords(hint), stacklevel=2)
    if not played.accepted:
        filtered = f"the options leave out all {played.filtered:,} rows" if played.filtered else ""
        raise ValueError(in_keywords(rejects.cause() or filtered or "there are no rows"))
    if rejects.counts:
        problem = f"{rejects.summary(played.accepted)} Most often: {rejects.cause()}"
        warnings.warn(f"{in_keywords(problem)}. See `rejects` in the result.", stacklevel=2)
    return ReplayResult(played, rejects)


@contextmanager
def _hints() -> Iterator[list[logging.LogRecord]]:
    """Collect the warnings that the command would log."""
    handler, log = BufferingHandler(sys.maxsize), logging.getLogger("streams")
    handler.setLevel(logging.WARNING)
    log.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)


def _sources(data: Any) -> list[Any]:
    paths = data if isinstance(data, list | tuple) else [data]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return [os.path.expanduser(path) for path in paths]  # noqa: PTH111
    if isinstance(data, pl.DataFrame | pl.LazyFrame) or hasattr(data, "reset_index"):
        return [data]
    raise TypeError(f"replay() takes a data frame or paths, not {type(data).__name__}")
