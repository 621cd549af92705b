"""Makes a receiver's answer safe to show, although it may quote the request."""

import re
from collections.abc import Iterable

_WORD = re.compile(r"[^\W_]+")
_SHOWN_CHARACTERS = 300
_TELLING_LENGTH = 6  # a shorter piece of a secret occurs in ordinary words too


def redacted(answer: str, secrets: Iterable[str]) -> str:
    """Return one short, printable line with no word of the secrets in it.

    Words are compared, not whole secrets, since an echo may be escaped or cut short.
    """
    hidden = {word for secret in secrets for word in _WORD.findall(secret.lower())}

    def hide(match: re.Match[str]) -> str:
        word = match[0].lower()
        pairs = (sorted((word, secret), key=len) for secret in hidden)
        partly = any(len(part) >= _TELLING_LENGTH and part in whole for part, whole in pairs)
        return "***" if partly or word in hidden else match[0]

    printable = "".join(c if c.isprintable() else " " for c in answer)
    return " ".join(_WORD.sub(hide, printable).split())[:_SHOWN_CHARACTERS]
