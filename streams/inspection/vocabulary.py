"""What the words in fields' names and values suggest.

A weight is in points, which add up as log odds do: 4 is a name that settles the matter unless the
values speak against it, and 1 only breaks a tie. They are judgement, not fitted to data.
"""

import re
from typing import TypeAlias

from streams.config.fields import Meaning
from streams.decoding.masking import words_of

Weights: TypeAlias = dict[str, float]


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _weights(*groups: tuple[float, str]) -> Weights:
    return {word: weight for weight, text in groups for word in text.split()}


# These end a name without saying what it holds: `gateway_id` is about the gateway.
FILLER = _set(
    "name id key code value string int bool double long account slug label flag is was has used "
    "selected chosen ms millis s sec secs seconds us ns nano unix utc usd eur cents pct percent"
)
_OUTDATED = "before previous prev old last fallback default available expected max limit"
_OUTDATED_WORDS = _set(_OUTDATED)

ARM = _weights(
    (7, "arm"),
    (5, "variant variation treatment gateway psp acquirer processor connector"),
    (4, "route model recommender ranker algorithm algo strategy carrier"),
    (3, "provider policy backend upstream vendor supplier creative cohort bucket item"),
    (
        2,
        "deployment peer action group endpoint engine partner template layout offer cdn",
    ),
    (1, "version source service channel host server region campaign network bank"),
    (-3, "currency country locale language level severity type kind event op object topic schema"),
    (-3, "status state result outcome reason error message description specversion library sdk"),
    (-3, "user customer session request trace span order experiment env environment position"),
    (-3, _OUTDATED),
)
EXPERIMENT = _weights((5, "experiment exp"), (3.5, "test campaign placement"), (-3, _OUTDATED))
# A reward that is a boolean, a word or a code.
OUTCOME = _weights(
    (7, "reward"),
    (4, "success succeeded successful outcome converted conversion clicked click ok approved"),
    (3.5, "status result authorized authorised accepted won purchased"),
    (3, "error errored err failed failure fail timeout declined bounced churned late delayed"),
    (2.5, "paid state response resp passed correct delivered opened liked solved resolved rc exit"),
    (2.5, "time"),  # as in `on_time`
    (2, "event verdict decision feedback captured completed"),
    (1, "type reason action"),
    (-3, "livemode live test debug enabled active sampled stream cached retry snapshot mobile"),
    (-3, f"check cvc cvv avs refunded disputed {_OUTDATED}"),
)
# A reward that is a measurement, or a count of some of the trials.
MEASURE = _weights(
    (7, "reward"),
    (3.5, "score rating quality accuracy ctr rate revenue profit"),
    (3, "latency duration elapsed ttft rtt delay loss"),
    (1.5, "value cost metric time took"),
    (0.5, "amount price"),
    (-4, f"id propensity probability risk temperature version port number index {_OUTDATED}"),
)
COUNT = _weights(
    (7, "reward"),
    (4, "successes success conversions clicks orders purchases approved approvals wins signups"),
    (3.5, "errors failures failed declines timeouts deaths defects bounces opens ok"),
)
TRIALS = _weights(
    (7, "trials"),
    (4, "impressions attempts requests visitors visits sessions views sent n samples"),
    (3, "total count users calls payments transactions births"),
    (-4, "tokens bytes amount"),
)
TIME = _weights(
    (5, "timestamp"),
    (4, "time ts datetime date created occurred decided start started"),
    (2, "at dt day month hour updated year"),
    (-1, "received ingested sent processed original end"),
    (-5, f"expires expiry expiration birth dob due {_OUTDATED}"),
)
# More of these is worse.
HARMS = _set(
    "error errors errored err failed failure failures fail timeout timeouts declined declines "
    "bounced bounces churned late delayed deaths defects latency duration elapsed ttft rtt delay "
    "loss cost time took cancelled canceled fraud"
)

_MEANINGS: dict[Meaning, frozenset[str]] = {
    "failure": _set(
        "failure failed fail error errored declined decline refused rejected denied timeout timed "
        "expired cancelled canceled aborted abandoned blocked bounced invalid insufficient lost "
        "unavailable exceeded unsuccessful ko nok miss false no bad down incorrect undelivered"
    ),
    "pending": _set(
        "pending processing created initiated started queued received new waiting requires "
        "progress authorizing submitted redirect challenge shown impression viewed"
    ),
    "skip": _set(
        "refunded refund voided reversed reversal reverted revoked chargeback chargedback disputed "
        "skipped duplicate"
    ),
    "success": _set(
        "success succeeded successful ok charged approved authorized authorised captured paid "
        "settled completed complete done accepted delivered converted conversion click clicked "
        "purchase purchased won win passed pass hit true yes good up correct stop unset"
    ),
}
# Kinds of event that share a topic with the decisions, and often their fields too.
SIDE_EVENTS = _set(
    "refund refunded capture cancellation cancel void payout chargeback dispute report heartbeat "
    "ping health healthcheck audit identify"
)
# Matched against a name's words, with spaces between.
KIND_NAME = re.compile(
    r"((header|meta|metadata) )?((ce|x|detail|msg|message|record) )?(type|kind)"
    r"|(.* )?event( (type|name|code|kind))?|name|op|topic|object"
)
# Failures that are the customer's doing, and say nothing of the arm.
OWN_ERRORS = _set("cvv cvc insufficient funds pin stolen")


def meaning_of(value: str) -> Meaning | None:
    """The gravest word decides, so `AUTHORIZATION_FAILED` and `not_approved` are failures."""
    words = set(words_of(value))
    meaning = next((meaning for meaning, known in _MEANINGS.items() if words & known), None)
    if meaning == "success" and words & {"back", "off", "returned"}:  # as in `CHARGED_BACK`
        return "skip"
    return "failure" if meaning == "success" and words & {"not", "non", "never"} else meaning


def subject_of(value: str) -> tuple[str, ...]:
    """What an event is about: `charge.failed` and `charge.succeeded` are both about a charge."""
    return tuple(word for word in words_of(value) if not meaning_of(word))


def name_points(words: tuple[str, ...], weights: Weights) -> float:
    """A name's last telling word counts most. A better or a bad one before it counts in part."""
    telling = [w for w in words if w in weights or w not in FILLER]
    *others, last = [weights.get(word, 0.0) for word in telling] or [0.0]
    points = last + 0.4 * (max([last, *others]) - last) * (last >= 0) + 0.4 * min([0.0, *others])
    outdated = not _OUTDATED_WORDS.isdisjoint(words[:-1])
    return points - 0.05 * len(words) - 2 * outdated
