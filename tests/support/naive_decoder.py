"""The decoder's slow, obvious twin: `json.loads`, then each rule in plain Python."""

import json
import math
import re
import time
import unicodedata
from datetime import UTC, datetime

from streams.batch import Reason

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
ISO = re.compile(
    r"(\d{4}-\d\d-\d\d)"
    r"(?:[Tt ](\d\d(?::?\d\d){0,2})([.,]\d+)? ?(Z|z|UTC|[-+]\d\d(?::?\d\d){0,2})?)?",
    re.ASCII,
)
BLANK = "".join(map(chr, range(33)))
WORDS = dict.fromkeys(["true", "t", "yes", "y"], 1.0) | dict.fromkeys(
    ["false", "f", "no", "n"], 0.0
)


class Refused(Exception):
    pass


def naive_decode(value, fields, limits):
    """Return (experiment, arm, trials, reward, time, propensity, point), or the `Reason`."""
    try:
        return _event(_object(value or b"", limits), fields, limits)
    except Refused as refusal:
        return refusal.args[0]


def _object(value, limits):
    if len(value) > limits.event_bytes:
        raise Refused(Reason.TOO_LARGE)
    framed = value[:1] == b"\0" and len(value) > 5
    value = value[5:] if framed else value.removeprefix(b"\xef\xbb\xbf")
    if not value.strip(b" \t\r\n"):
        raise Refused(Reason.EMPTY)
    try:
        event = json.loads(value.decode())
    except (ValueError, RecursionError):
        raise Refused(Reason.MALFORMED) from None
    if not isinstance(event, dict):
        raise Refused(Reason.MALFORMED)
    return event


def _event(event, fields, limits):
    def get(role):
        value, [name] = event, fields.roles[role]
        for key in [name] if name in event else name.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, str):
            return value.strip(BLANK) or None
        return None if value != value and role != "reward" else value

    def read(role, reader, is_good, reason, default):
        value = default if get(role) is None else reader(get(role))
        if get(role) is not None and not is_good(value):
            if role in ("propensity", "point"):
                return None
            raise Refused(reason)
        return value

    if get("arm") is None:
        raise Refused(Reason.MISSING_ARM)
    no_trials = get("trials") is not None and _number(get("trials")) == 0
    if get("reward") is None and not no_trials:
        raise Refused(Reason.MISSING_REWARD)
    latest = time.time() + 3653 * 86_400
    no_sum = no_trials and get("reward") != get("reward")
    reward = 0 if no_sum else read("reward", _reward, math.isfinite, Reason.BAD_REWARD, 0)
    trials = read(
        "trials",
        _number,
        lambda n: 0 <= n <= limits.trials and n % 1 == 0,
        Reason.BAD_TRIALS,
        1,
    )
    when = read("time", _time, lambda t: -8_520_336_000 <= t <= latest, Reason.BAD_TIME, None)
    propensity = read("propensity", _number, lambda p: 0 < p <= 1, Reason.BAD_PROPENSITY, None)
    point = read(
        "point", _point, lambda p: p and all(map(math.isfinite, p)), Reason.BAD_POINT, None
    )
    arm = _name(get("arm"), limits)
    experiment = "default" if get("experiment") is None else get("experiment")
    return _name(experiment, limits), arm, trials, reward, when or None, propensity, point


def _name(value, limits):
    if isinstance(value, list | dict) or (type(value) is float and abs(value) >= 2**53):
        raise Refused(Reason.BAD_NAME)
    if type(value) is float and value.is_integer():
        value = int(value)
    name = str(value).lower() if type(value) is bool else unicodedata.normalize("NFC", str(value))
    if len(name) > limits.name_length or re.search("[\ud800-\udfff]", name):
        raise Refused(Reason.BAD_NAME)
    return name


def _number(value):
    text = str(value).strip(" ")
    return float(text) if NUMBER.fullmatch(text) else math.nan


def _reward(value):
    if re.match(r"0\d", str(value)):
        return math.nan
    return WORDS.get(str(value).strip(" ").lower(), _number(value))


def _point(value):
    if isinstance(value, list):
        return [math.nan if isinstance(each, str) else _number(each) for each in value]
    return [_number(value)]


def _time(value):
    if not (match := ISO.fullmatch(str(value).strip(" "))):
        number = _number(value)
        if number >= 1.2e15:
            return number / (1e9 if number >= 1.2e18 else 1e6)
        return number / 1e3 if abs(number) >= 1e11 else number
    date, clock, fraction, zone = match.groups("")
    parts = [*map(int, re.findall(r"\d\d", clock)), 0, 0, 0][:3]
    east = [*map(int, re.findall(r"\d\d", zone)), 0, 0, 0][:3]
    if any(hour > 23 or minute > 59 or second > 60 for hour, minute, second in (parts, east)):
        return math.nan
    try:
        midnight = datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp()
    except ValueError:
        return math.nan
    sign = -1 if zone.startswith("-") else 1
    seconds = sum(u * (p - sign * e) for u, p, e in zip((3600, 60, 1), parts, east, strict=True))
    return ((midnight + seconds) * 1e6 + int(fraction[1:7].ljust(6, "0"))) / 1e6
