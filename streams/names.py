"""How values become the names of experiments and arms, in every format alike."""

import re
import unicodedata
from collections.abc import Sequence

DEFAULT_EXPERIMENT = "default"
SINGLE_ARM = "all"
# In a list of values, 1 and true are one value, as they are in a reward.
TRUTHS = {"true": True, "1": True, "false": False, "0": False}

_WHOLE_NUMBER = re.compile(r"(?<![^/])(0|-?[1-9]\d*)\.0(?![^/])", re.ASCII)
_SPECIAL = re.compile(r"/|%(?=2F|25)")
_ESCAPE = re.compile(r"%(2F|25)")


def spelled(value: str | float | bool) -> str:
    """Take 7.0 for 7: pandas makes floats of a column of integers that has a gap."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return unicodedata.normalize("NFC", str(value).strip())


def folded(name: str) -> str:
    """Two spellings are one name if this makes them equal, as it does the texts 7 and 7.0."""
    name = name.strip() if name.isascii() else spelled(name)
    return _WHOLE_NUMBER.sub(r"\1", name) if ".0" in name else name


def joined(parts: Sequence[str]) -> str:
    """Make one name of several. A slash within a part is escaped, so that no two names collide."""
    if len(parts) == 1:
        return parts[0]
    return "/".join(_SPECIAL.sub(lambda match: f"%{ord(match[0]):X}", part) for part in parts)


def parts_of(name: str) -> list[str]:
    """Undo `joined`, for a name of several parts."""
    return [_ESCAPE.sub(lambda match: chr(int(match[1], 16)), part) for part in name.split("/")]
