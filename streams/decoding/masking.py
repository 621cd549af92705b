"""Keeps secrets and card numbers out of what is shown, by their fields' names and their looks."""

import re
from functools import lru_cache

HIDDEN = "(hidden)"

_SECRET_NAME = re.compile(
    r"\b(password|passwd|passphrase|pwd|secrets?|credentials?|cookies?|apikey|cardnumber|jwt"
    r"|(api|private|access|secret|signing|license) key)\b"
    r"|\b(\w*token|authorization|auth|bearer|signature|cvv|cvc|pan|pin|otp|iban|ssn|session id"
    r"|(card|cc|account) (number|num|no)|security code)( (string )?value)?$"
)
_SECRET_TEXT = re.compile(
    r"\beyJ[\w-]{8,}[\w.-]*"  # a JSON Web Token
    r"|\b(?:[sr]k[-_]|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|AKIA|AIza)[\w-]{12,}"
    r"|\b(?:Bearer|Basic) [\w.+/=~-]{12,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*)"
    r"|(?<=://)[^\s/:@]*:[^\s/@]+(?=@)"  # the login in a URL
    r"|(?i:password|passwd|pwd|secret|token|api[-_]?key|signature)[\"']? ?[=:] ?[\"']?[^\s&\"']+"
)
_KEY = re.compile(r"(?<!\w)((?:\w+[ .-])?\w+)[\\\"']*\s*[=:]")  # of a value within a text
_CARD = re.compile(r"(?<!\d)(?<!\d\.)(?:2[2-7]|[3-6]\d)\d\d(?:[ -]?\d){9,15}(?!\d)")


@lru_cache(maxsize=1 << 16)
def words_of(text: str) -> tuple[str, ...]:
    """`http.statusCode` has the words http, status and code."""
    return tuple(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()))


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(" ".join(words_of(name))))


def masked(text: str) -> str:
    # In text that is broken or cut short, there is no telling where a key's value ends.
    if key := next((key for key in _KEY.finditer(text) if is_secret_name(key[1])), None):
        text = f"{text[: key.start()]}{HIDDEN}"
    text = _CARD.sub(lambda match: HIDDEN if _passes_luhn(match[0]) else match[0], text)
    return _SECRET_TEXT.sub(HIDDEN, text)


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0
