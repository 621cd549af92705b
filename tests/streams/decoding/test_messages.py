import json
import math
import random
import time
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from streams.batch import Reason, Records
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding import naming
from streams.decoding.messages import Decoder
from streams.decoding.mismatch import describe_mismatch, parsed
from tests.support.naive_decoder import naive_decode

GOOD = b'{"arm": "a", "reward": 1}'
NOON = datetime(2024, 2, 29, 12, tzinfo=UTC).timestamp()


def records(values, recorded=math.nan):
    return Records(values, np.full(len(values), recorded), str)


def event(**fields):
    return json.dumps({"arm": "a", "reward": 1, **fields}).encode()


def outcomes(values, decoder=None, recorded=math.nan):
    """Give each message's result in the twin's terms."""
    batch, rejects = (decoder or Decoder(Fields(), Limits())).decode(records(values, recorded))
    assert sorted([*batch.origin, *(r.origin for r in rejects)]) == list(range(len(values)))
    assert all(reject.detail.isprintable() and len(reject.detail) < 400 for reject in rejects)
    found = {reject.origin: reject.reason for reject in rejects}
    for row, origin in enumerate(batch.origin):
        propensity = math.nan if batch.propensity is None else batch.propensity[row]
        point = [] if batch.point is None else [x for x in batch.point[row] if x == x]
        when, propensity = (None if x != x else x for x in (batch.time[row], propensity))
        numbers = batch.trials[row], batch.reward[row], when, propensity, point or None
        found[origin] = (*batch.names[batch.key[row]], *numbers)
    return [found[origin] for origin in range(len(values))]


def test_reads_every_field():
    full = event(
        experiment="e", reward=3, trials=5, timestamp=NOON, propensity=0.25, point=[1, 2.5]
    )
    assert outcomes([GOOD, full, event(point=7)]) == [
        ("default", "a", 1, 1, None, None, None),
        ("e", "a", 5, 3, NOON, 0.25, [1, 2.5]),
        ("default", "a", 1, 1, None, None, [7]),
    ]


def test_rewards_may_be_numbers_numeric_text_or_booleans():
    found = outcomes([event(reward=r) for r in (0.9, "0.9", True, False, 7, -1, None)])
    assert [each[3] for each in found[:-1]] == [0.9, 0.9, 1, 0, 7, -1]  # the engine checks ranges
    assert found[-1] == Reason.MISSING_REWARD


def test_spellings_of_one_name_share_a_key():
    values = [
        event(arm=7),
        event(arm="7"),
        rb'{"arm": "\u0037", "reward": 0}',
        event(arm="007"),
        event(arm=7.0),
    ]
    batch, _ = Decoder(Fields(), Limits()).decode(records(values))
    assert batch.key.tolist() == [0, 0, 0, 1, 0]
    assert batch.names == [("default", "7"), ("default", "007")]


def test_mapped_nested_and_dotted_fields():
    fields = Fields(arm="pay.routé", experiment="pay.routé", reward="ok")
    nested = {"routé": "x", "pay": {"list": [{"routé": "y"}], "routé": "a", "ok": 0}, "ok": 1}
    values = [json.dumps(nested, ensure_ascii=escape).encode() for escape in (True, False)]
    values += ['{"pay.routé": "a", "ok": 1}'.encode(), rb'{"pay": {"rout\u00E9": "a"}, "ok": 1}']
    assert {each[:4] for each in outcomes(values, Decoder(fields, Limits()))} == {("a", "a", 1, 1)}


def test_single_arm_ignores_the_arm_field():
    decoder = Decoder(Fields(single_arm=True), Limits())
    assert [each[1] for each in outcomes([b'{"reward": 1}', GOOD], decoder)] == ["all", "all"]


@pytest.mark.parametrize(
    "spelled",
    [
        *("2024-02-29T12:00:00Z", "2024-02-29 12:00", "2024-02-29T17:30:00.000+05:30"),
        *("2024-02-29T07:00:00-0500", "20240229T120000Z", "2024-02-29 12:00:00 UTC"),
        *(NOON, int(NOON), str(int(NOON)), *(int(NOON) * 1000**n for n in (1, 2, 3))),
    ],
)
def test_spellings_of_a_time(spelled):
    assert outcomes([event(timestamp=spelled)])[0][4] == NOON


BAD = [
    (None, Reason.EMPTY),
    (b" \n", Reason.EMPTY),
    (b'{"arm": "a", "reward": 1', Reason.MALFORMED),
    (b'{"arm": "a', Reason.MALFORMED),
    (b'{"arm": "a\\', Reason.MALFORMED),
    (b'{"arm": "\xff", "reward": 1}', Reason.MALFORMED),
    (GOOD + GOOD, Reason.MALFORMED),
    (GOOD + b"\n" + GOOD, Reason.MALFORMED),
    (b"[[" + GOOD + b"]]", Reason.MALFORMED),
    (b"[INFO] started", Reason.MALFORMED),
    (GOOD[:-1] + b', "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", Reason.MALFORMED),
    (b"\0\0\0\0\1\x02a\x02", Reason.MALFORMED),
    (event(padding="x" * 1_000_000), Reason.TOO_LARGE),
    (b"{}", Reason.MISSING_ARM),
    (event(arm=""), Reason.MISSING_ARM),
    (event(arm="x" * 257), Reason.BAD_NAME),
    (event(arm="\ud800"), Reason.BAD_NAME),
    (event(arm=["a"]), Reason.BAD_NAME),
    (event(experiment=1e300), Reason.BAD_NAME),
    (event(reward=math.nan), Reason.BAD_REWARD),
    (event(reward="00"), Reason.BAD_REWARD),
    (event(reward="05"), Reason.BAD_REWARD),
    (event(reward="inf"), Reason.BAD_REWARD),
    (event(reward=10**400), Reason.BAD_REWARD),
    (event(reward="\x1b[2J"), Reason.BAD_REWARD),
    (event(trials=-1), Reason.BAD_TRIALS),
    (event(trials=1.5), Reason.BAD_TRIALS),
    (event(trials=10**13), Reason.BAD_TRIALS),
    (event(timestamp="2023-02-29T00:00:00Z"), Reason.BAD_TIME),
    (event(timestamp="0001-01-01T00:00:00Z"), Reason.BAD_TIME),
    (event(timestamp="9999-12-31T23:59:59Z"), Reason.BAD_TIME),
    (event(timestamp=253_402_300_799_000), Reason.BAD_TIME),
]


@pytest.mark.parametrize(("value", "reason"), BAD, ids=range(len(BAD)))
def test_a_bad_message_costs_only_itself(value, reason):
    [good] = outcomes([GOOD])
    assert outcomes([GOOD, value, GOOD, value]) == [good, reason, good, reason]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("propensity", 0),
        ("propensity", "high"),
        ("point", "Lyon"),
        ("point", [1, "x"]),
        ("point", [0] * 65),
    ],
)
def test_an_unusable_point_or_propensity_is_a_fault_only_if_mapped(field, value):
    assert outcomes([event(**{field: value}), event(point=1)])[:1] == outcomes([GOOD])
    mapped = Decoder(Fields(**{field: "mine"}), Limits())
    assert outcomes([event(mine=value)], mapped) == [f"bad_{field}"]


@pytest.mark.parametrize(
    ("key", "iso"),
    [
        ("20240301", "2024-03-01"),
        (2024030108, "2024-03-01T08"),
        (19783, "2024-03-01"),
        ([2024, 3, 1, 8, 30], "2024-03-01T08:30"),
        ([2024, 3, 1, 8, 30, 15, 250_000_000], "2024-03-01T08:30:15.25"),
        (202403, "2024-03-01"),
        (20240301083015, "2024-03-01T08:30:15"),
    ],
)
def test_date_keys_day_numbers_and_lists_are_dates(key, iso):
    assert (
        outcomes([event(timestamp=key)])[0][4]
        == datetime.fromisoformat(iso).replace(tzinfo=UTC).timestamp()
    )


@pytest.mark.parametrize(
    "times",
    [
        [1, 0, 2, 1000.5],
        range(2000, 0, -1),
        range(20_240_250, 20_250_000),
        range(1, 30_000),
        [1_701_010_100] * 2,
    ],
)
def test_counts_of_seconds_are_not_date_keys(times):
    assert [each[4] for each in outcomes([event(timestamp=t) for t in times])] == list(times)


def test_halves_in_neighbouring_messages_do_not_join():
    for cut in range(1, len(GOOD)):
        assert outcomes([GOOD[:cut], GOOD[cut:]]) == [Reason.MALFORMED] * 2


def test_a_registry_prefix_and_a_byte_order_mark_are_skipped():
    assert outcomes([b'\0\0\0"\n' + GOOD, b"\xef\xbb\xbf" + GOOD]) == outcomes([GOOD, GOOD])


def test_a_reject_names_the_field_and_the_value():
    _, [reject] = Decoder(Fields(reward="ok"), Limits()).decode(records([event(ok="n/a")]))
    assert reject.detail.startswith('`ok` must be a finite number or a boolean, not "n/a"; for')


def test_the_record_time_stands_in_for_a_missing_or_wild_one():
    stated = [None, 0, NOON + 90_000, NOON + 3_600, NOON - 1e8]
    found = outcomes([event(timestamp=each) for each in stated], recorded=NOON)
    assert [each[4] for each in found] == [NOON, NOON, NOON, *stated[3:]]
    odd = [event(timestamp=each) for each in (19_782, "soon", [2024, 13], True)]
    assert [each[4] for each in outcomes(odd, recorded=NOON)] == [NOON] * 4
    assert outcomes([GOOD], recorded=1e13)[0][4] is None


def test_without_record_times_a_lone_leap_into_the_future_is_dropped():
    ahead = round(time.time()) + 10**7
    found = outcomes([event(timestamp=t) for t in (NOON, ahead, NOON, ahead, ahead + 1)])
    assert [each[4] for each in found] == [NOON, None, NOON, None, ahead + 1]


@pytest.mark.parametrize("size", [0, 15, 16, 70_000])
def test_polls_of_any_size(size):
    values = [b'{"arm": %d, "reward": 1}' % n for n in range(size)]
    decoder = Decoder(Fields(), Limits())
    for _ in range(2):
        batch, _ = decoder.decode(records(values))
        assert batch.key.tolist() == list(range(size))
    assert batch.names == [("default", str(n)) for n in range(size)]


def test_a_flood_of_names_starts_a_new_list(monkeypatch):
    monkeypatch.setattr(naming, "_SPARE_NAMES", 10)
    decoder = Decoder(Fields(), Limits(arms=10))
    for n in range(100):
        batch, _ = decoder.decode(records([event(arm=n)]))
        assert batch.names[batch.key[0]] == ("default", str(n))
        assert len(batch.names) <= 21


def test_a_mismatch_says_what_was_expected_and_seen():
    sample = [None, b"junk", b'\0\0\0\0\1{"pay": {"gateway": "a"}, "ok": true}']
    text = describe_mismatch(Fields(), list(parsed(sample)))
    assert "no field 'arm' for --arm or 'reward' for --reward; saw 'pay.gateway', 'ok'" in text
    assert describe_mismatch(Fields(arm="pay.gateway", reward="ok"), list(parsed(sample))) is None


def random_event(rng):
    zone = timezone(timedelta(minutes=rng.randrange(-720, 720, 15)))
    when = datetime.fromtimestamp(rng.uniform(-5e9, 1.7e9), zone)
    number = rng.choice(
        [rng.random(), round(rng.random(), 3), rng.random() * 10.0 ** rng.randint(-30, 30)]
    )
    odd = [None, True, "", " ", "x", [], {}, [[1]], -1, math.nan, -math.inf, 2**70, str(number)]
    fields = {
        "experiment": rng.choice(["checkout", "é😀", 'a"\\\n', 3]),
        "route": {
            "arm": rng.choice([rng.randrange(50), "b" * rng.randrange(40)]),
            "z": rng.choice(odd),
        },
        "reward": rng.choice([0, 1, False, "Yes", number]),
        "trials": rng.randrange(5),
        "timestamp": rng.choice(
            [when.isoformat(), str(when), when.timestamp(), int(when.timestamp() * 1e3)]
        ),
        "propensity": number,
        "point": rng.choice([number, [number, -3]]),
        "other": [{"reward": 0.5, "route": {"arm": "no"}}, rng.choice(odd)],
    }
    items = [
        (key, rng.choice(odd) if rng.random() < 0.03 else value)
        for key, value in fields.items()
        if rng.random() < (0.97 if key in ("route", "reward") else 0.5)
    ]
    rng.shuffle(items)
    style = rng.choice([{}, {"separators": (",", ":")}, {"indent": 1}, {"ensure_ascii": False}])
    return json.dumps(dict(items), **style).encode()


def damaged(rng, value):
    value = bytearray(value)
    for _ in range(rng.choice([0, 1, 1, 2])):
        at = rng.randrange(len(value) + 1)
        fill = rng.choice([b"", rng.randbytes(1), bytes([rng.choice(b'{}[]",:-+.eE019 \0')])])
        value[at : at + rng.choice([0, 1, 1, 1, 5, 500])] = fill
    return bytes(value)


@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_the_obvious_twin_on_damaged_events(seed):
    rng, fields, limits = random.Random(seed), Fields(arm="route.arm"), Limits(name_length=35)
    values = [damaged(rng, random_event(rng)) for _ in range(5_000)]
    values = [value for value in values if not value.lstrip().startswith(b"[")]
    now, reasons = time.time(), set()
    found = outcomes(values, Decoder(fields, limits))
    for value, ours in zip(values, found, strict=True):
        theirs = naive_decode(value, fields, limits)
        if isinstance(theirs, Reason):
            reasons.add(theirs)
        elif theirs[4] and theirs[4] > now:  # may be a lone leap
            ours, theirs = ours[:4], theirs[:4]
        assert ours == theirs, repr(value)
    assert len(reasons) >= 7


def test_a_row_without_trials_needs_no_reward():
    (row,) = outcomes([b'{"arm": "a", "trials": 0, "reward": null}'])
    assert row[2:4] == (0, 0)
