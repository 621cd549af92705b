"""A policy and its options in one word, as flags give them: `NAME:key=value,key=value`."""

import re
from typing import Any

import msgspec


def parse_options(name: str, listed: str) -> dict[str, Any]:
    """Read what follows the colon. A value is JSON, or else text.

    >>> parse_options("stroquool", "box=[5,50],delta=.01")
    {'box': [5, 50], 'delta': 0.01}
    """
    options = {}
    for option in re.split(r",\s*(?=\w+=)", listed) if listed else ():
        key, equals, value = option.partition("=")
        if not equals:
            raise ValueError(f"write the options of {name} as key=value, not {option!r}")
        options[key.strip()] = _value(value)
    return options


def _value(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return float(text) if re.fullmatch(r"-?\.\d+", text) else text
