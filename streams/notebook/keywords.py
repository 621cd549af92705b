"""The flags of `rearm replay` as keyword arguments, so that each option is declared once."""

import difflib
import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

import click

from streams.cli.replay import replay as command

_OUTPUTS = ("--json", "--plot", "--rejects")  # the result takes their place
_OPTIONS = {
    each.opts[0].removeprefix("--").replace("-", "_"): each
    for each in command.params
    if isinstance(each, click.Option) and each.opts[0] not in _OUTPUTS
}


def flags_from(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return what click would pass to the command. `REARM_` variables are not read."""
    flags: dict[str, Any] = dict.fromkeys(str(option.name) for option in _OPTIONS.values())
    for keyword, value in keywords.items():
        if (option := _OPTIONS.get(keyword)) is None:
            guesses = difflib.get_close_matches(keyword, _OPTIONS, n=1)
            hint = f"did you mean {guesses[0]!r}?" if guesses else f"it has {', '.join(_OPTIONS)}"
            raise TypeError(f"replay() has no option {keyword!r}; {hint}")
        if value is not None:
            try:
                flags[str(option.name)] = option.type_cast_value(
                    click.Context(command), _as_typed(option, value)
                )
            except (click.BadParameter, TypeError) as error:
                raise ValueError(f"{keyword}={value!r}: {error}") from None
    return flags


def _as_typed(option: click.Option, value: Any) -> Any:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if option.multiple:
        several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        return list(map(_text, value if several else [value]))
    return value


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        raise TypeError('give text, such as "status=ok", or a list of such')
    return str(value).lower() if isinstance(value, bool) else str(value)


def in_keywords(message: str) -> str:
    """Rewrite the flags that a message names."""

    def keyword(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        if name not in _OPTIONS:
            return flag[0]
        return f"`{name}=True`" if _OPTIONS[name].is_flag else f"`{name}=`"

    return re.sub(r"`?(?<![\w-])--([a-z][a-z-]*)`?", keyword, message)
