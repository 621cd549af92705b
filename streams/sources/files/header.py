"""Finds a table's header, its delimiter, and the column of each field."""

import codecs
import csv
import logging
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streams.config.fields import Fields
from streams.decoding.cells import ARM, REWARD, ROLES, field_names
from streams.decoding.rejects import expected_and_seen, listed
from streams.errors import UsageError

log = logging.getLogger(__name__)

MAX_TITLE_LINES = 100
_DELIMITERS = ";,\t|"  # a lone column takes the first, which leaves it its decimal commas
_TIME_NAME = re.compile(
    r"(^|[\W_])(date|datetime|timestamp|ts|dt)($|[\W_])|ed[ _]?(at|on)$"
    r"|(^|\.)_?((event|log|start|created?)?[ _]?(time|date)([\W_]*(utc|ms)\)?)?"
    r"|created|day|month|year)$",
    re.IGNORECASE,
)


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    line: int
    end: int  # the offset of the first row


def find_header(file_name: str, head: bytes, fields: Fields) -> tuple[Header, dict[int, int]]:
    """Take the first line that names the most fields, and complain if it lacks a required one."""
    candidates = list(_candidates(head))
    if not candidates:
        raise UsageError(f"{file_name} is empty")

    def likelihood(header: Header) -> tuple[int, ...]:
        roles = match_columns(header.names, fields).keys()
        found = _required(fields) & roles
        return (len(found), len(roles), -header.line) if found else (0, len(header.names))

    header = max(candidates, key=likelihood)
    columns = match_columns(header.names, fields)
    require_columns(file_name, header.names, columns, fields)
    return header, columns


def _candidates(head: bytes) -> Iterator[Header]:
    end = 0
    for number, line in enumerate(head.splitlines(keepends=True)[:MAX_TITLE_LINES], 1):
        end += len(line)
        text = line.removeprefix(codecs.BOM_UTF8).decode(errors="replace").strip("\r\n")
        if text.strip() and len(text) <= csv.field_size_limit():
            for delimiter in _DELIMITERS:
                names = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
                yield Header([name.strip() for name in names], delimiter, number, end)


def match_columns(names: Sequence[str], fields: Fields) -> dict[int, int]:
    """Map roles to columns. Case, spaces and punctuation count only to choose between columns."""
    folded = [_folded(name) for name in names]
    columns = {}
    for role, wanted in field_names(fields).items():
        if wanted in names:
            columns[role] = names.index(wanted)
        elif _folded(wanted) in folded:
            columns[role] = folded.index(_folded(wanted))
    return columns


def require_columns(
    file_name: str, names: Sequence[str], columns: dict[int, int], fields: Fields
) -> None:
    """Insist on the required columns, and on each that the user has named."""
    if not _required(fields) <= columns.keys():
        raise UsageError(f"{file_name}: {expected_and_seen(fields, names, 'columns')}")
    for column in columns.values():
        if names.count(names[column]) > 1:
            raise UsageError(f"{file_name} has two columns named {names[column]!r}")
    for role, wanted in renamed_options(fields).items():
        if role not in columns:
            raise UsageError(
                f"{file_name} has no column {wanted!r} for the {ROLES[role]}; saw {listed(names)}"
            )


def warn_of_unread_time(file_name: str, names: Sequence[str], fields: Fields) -> None:
    """For a file that lacks the time field. To guess one could put good rows out of order."""
    taken = {_folded(name) for name in (fields.experiment, fields.arm, fields.reward)}
    if likely := [name for name in names if _TIME_NAME.search(name) and _folded(name) not in taken]:
        log.warning(
            "%s has no %r, so rows count in file order; if %s holds their times, give --time %s",
            file_name,
            fields.time,
            listed(likely[:1]),
            listed(likely[:1]),
        )


def renamed_options(fields: Fields) -> dict[int, str]:
    """The optional fields that the user has named, and so expects to find."""
    usual = field_names(Fields())
    return {
        role: name
        for role, name in field_names(fields).items()
        if role not in _required(fields) and name != usual[role]
    }


def _required(fields: Fields) -> set[int]:
    return {REWARD} if fields.single_arm else {ARM, REWARD}


def _folded(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold()) or name
