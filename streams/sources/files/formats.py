"""Tells a file's format by its content, and makes standard input a file like any other."""

import codecs
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.config.settings import Settings
from streams.errors import UsageError
from streams.sources.files.base import File, Format
from streams.sources.files.json_text import JsonDocument, JsonLines

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_UNREADABLE = {
    rb"\xff\xfe|\xfe\xff": "is UTF-16 text; save it as UTF-8",
    rb"PK\x03\x04": "is a spreadsheet or a zip archive; export or unpack it as CSV",
    rb"\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY": "is packed, but not with gzip; unpack it first",
    rb"Obj\x01": "is an Avro container; convert it to Parquet or JSON Lines",
}
_JSON_LINE = re.compile(rb"\{|\[\s*[{\]]")
# An array of objects with no other array on the next line, or an object that opens on a line alone.
_DOCUMENT = re.compile(rb'\s*(\[\s*\{.*+(?!\s*\[)|\{[ \r]*\n\s+")')
_HIDDEN = re.compile(r"\.|_[^=]*$")


def files_in(name: str) -> list[str]:
    """List a folder's files at any depth, but for hidden ones and markers such as `_SUCCESS`."""
    if name == "-" or not Path(name).is_dir():
        return [name]
    found = sorted(
        str(path)
        for folder, _, files in os.walk(name, followlinks=True)
        for path in map(Path(folder).joinpath, files)
        if not any(map(_HIDDEN.match, path.relative_to(name).parts))
    )
    if not found:
        raise UsageError(f"the folder {name} has no files")
    if Path(name, "_delta_log").is_dir():
        raise UsageError(
            f"{name} is a Delta table, which keeps outdated files too; export it first"
        )
    return found


def local_file(name: str, stack: ExitStack) -> File:
    """A pipe is copied to a temporary file, since rows out of order take a second reading."""
    if name != "-" and Path(name).is_file():
        return File(name, Path(name))
    source = sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb"))  # noqa: SIM115
    copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="rearm-"))  # noqa: SIM115
    shutil.copyfileobj(source, copy)
    copy.flush()
    return File("standard input" if name == "-" else name, Path(copy.name))


def spelling_of(
    settings: Settings, dates: str | None, decimal: str | None
) -> dict[str, str | None]:
    """What the user has said of how tables spell dates and numbers."""
    up_to_100 = settings.defaults.range is not None and settings.defaults.range[1] == 100
    return {"--dates": dates, "--decimal": decimal, "%": "points" if up_to_100 else None}


def format_of(
    file: File, fields: Fields, limits: Limits, spelling: Mapping[str, str | None]
) -> Format:
    head = file.head().removeprefix(codecs.BOM_UTF8)
    if head.startswith(b"PAR1") and b"\0" in head:
        from streams.sources.files.columnar import Parquet  # polars is slow to import

        return Parquet(file, fields, limits, spelling)
    for start, problem in _UNREADABLE.items():
        if re.match(start, head):
            raise UsageError(f"{file.name} {problem}")
    if _DOCUMENT.match(head) or (fields.each and b"\n" not in head and head.startswith(b"{")):
        return JsonDocument(file, fields, limits)
    lines = [line.lstrip() for line in head.splitlines()[:20] if line.strip()]
    objects = sum(bool(_JSON_LINE.match(line)) for line in lines)
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    # An empty file has no header to miss, and should not stop the others.
    if suffix in _JSON_SUFFIXES or 2 * objects > len(lines) or not lines:
        return JsonLines(file, fields, limits)
    from streams.sources.files.delimited import Delimited

    return Delimited(file, fields, limits, spelling)
