"""From a TOML file and the flags that override it to checked settings."""

import difflib
import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

import msgspec

from bandit_policy.labels import parse_options
from streams.config.experiment import ExperimentSettings
from streams.config.hooks import Hook
from streams.config.settings import Settings
from streams.errors import UsageError

_DEFAULT_POLICY = ExperimentSettings().policy
_TOKEN_VARIABLE = "REARM_TOKEN"
_SECRET_KEYS = ("token", "secret", "password", "key_password", "client_secret")


def load_settings(
    path: Path | None = None,
    overrides: Mapping[str, Any] = {},
    only: Collection[str] | None = None,
) -> Settings:
    """`overrides` has the file's shape. Its `defaults` outrank the file's experiments too.

    With `only`, just those top-level keys are read, so that a mistake in another stops no command.
    """
    document = _read(path, only) if path else {}
    for table in ("defaults", "experiments", "hooks"):
        _convert(document.get(table, {}), dict[str, Any], table)
    if "kafka" in overrides and "follow" not in overrides:
        document.pop("follow", None)
    if os.environ.get(_TOKEN_VARIABLE):  # so that a container needs no file to have a token
        document.setdefault("token", {"env": _TOKEN_VARIABLE})

    # Each table is checked under its own name, which an error then carries.
    defaults = _expanded(document.get("defaults", {}))
    forced = _expanded(overrides.get("defaults", {}))
    parts: dict[str, Any] = {
        "defaults": _convert(_inherit(defaults, forced), ExperimentSettings, "defaults"),
        "experiments": {},
        "hooks": {},
    }
    for name, own in document.get("experiments", {}).items():
        place = f"experiments.{name}"
        merged = _inherit(
            _inherit(defaults, _expanded(_convert(own, dict[str, Any], place))), forced
        )
        parts["experiments"][name] = _convert(merged, ExperimentSettings, place)
    for name, hook in document.get("hooks", {}).items():
        parts["hooks"][name] = _convert(hook, Hook, f"hooks.{name}")
    settings: Settings = _convert(_merge(document, overrides) | parts, Settings, "")
    return settings


def _read(path: Path, only: Collection[str] | None) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    return {key: value for key, value in document.items() if only is None or key in only}


def _expanded(table: Mapping[str, Any]) -> Mapping[str, Any]:
    """Split a policy of the form `NAME:key=value` into the name and its options."""
    name, colon, listed = str(table.get("policy", "")).partition(":")
    if not colon:
        return table
    name = name.strip()
    try:
        options = parse_options(name, listed)
    except ValueError as error:
        raise UsageError(f"setting `policy`: {error}") from None
    # `simulate` takes these as options of the default policy. Here they belong to the experiment.
    keys = ("delta", "threshold", "restart") if name.lower() == _DEFAULT_POLICY else ()
    own = {key: options.pop(key) for key in keys if key in options}
    return _merge(table, {"policy": name, "options": options, **own})


def _inherit(base: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Options belong to their policy, so they do not carry over to another."""
    inherited = base.get("policy", _DEFAULT_POLICY)
    if str(own.get("policy", inherited)).lower() != str(inherited).lower():
        base = {key: value for key, value in base.items() if key != "options"}
    return _merge(base, own)


def _merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged


def _convert(table: Any, kind: Any, place: str) -> Any:
    try:
        return msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, inner = str(error).partition(" - at `$")
        place = (place + inner.rstrip("`")).lstrip(".")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        problem = f"unknown key `{unknown[1]}`"
        for guess in difflib.get_close_matches(unknown[1].lower(), set(_keys(Settings)), n=1):
            elsewhere = guess == unknown[1]
            problem += (
                "; it belongs in another table" if elsewhere else f"; did you mean `{guess}`?"
            )
    if problem.endswith("got `str`") and place.rpartition(".")[2] in _SECRET_KEYS:
        problem = (
            'a secret does not belong in this file: give { env = "NAME" } or { file = "PATH" }'
        )
    problem = problem.replace("Object missing required field", "missing key")
    raise UsageError(f"setting `{place}`: {problem}" if place else f"settings: {problem}")


def _keys(kind: Any) -> Iterator[str]:
    """Yield every key that a table of this kind, or one within it, may have."""
    for inner in get_args(kind):
        yield from _keys(inner)
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        for field in msgspec.structs.fields(kind):
            yield field.name
            yield from _keys(field.type)
