"""Places, lists, filters and value maps."""

import json
import random

import numpy as np
import pytest

from streams.batch import Reason, Records
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.config.loading import load_settings
from streams.decoding.messages import Decoder
from streams.errors import UsageError

GOOD = {"arm": "a", "reward": 1}


def decode(*messages, limits=Limits(), metadata={}, **fields):  # noqa: B006, B008
    """Return rows of (experiment, arm, reward), the rejects, and the count of filtered events."""
    values = [m if isinstance(m, bytes) else json.dumps(m).encode() for m in messages]
    records = Records(values, np.full(len(values), np.nan), str, metadata)
    batch, rejects = Decoder(Fields(**fields), limits).decode(records)
    rows = [
        (*batch.names[key], reward) for key, reward in zip(batch.key, batch.reward, strict=True)
    ]
    return rows, rejects, batch.filtered


def statuses(*values, **fields):
    rows, rejects, filtered = decode(*({"arm": "a", "reward": v} for v in values), **fields)
    return [row[2] for row in rows], [reject.origin for reject in rejects], filtered


def test_with_success_alone_any_other_value_is_a_failure():
    values = "CHARGED", " charged ", "FAILURE", 1, {"code": 5}, None
    assert statuses(*values, success="Charged") == ([1, 1, 0, 0, 0], [5], 0)


def test_with_more_listed_an_unlisted_value_is_rejected_and_named():
    listed = {"success": "ok", "failure": ("no", "late"), "pending": "sent", "skip": "test"}
    assert statuses("ok", "no", "late", "sent", "test", "odd", 1, **listed) == (
        [1, 0, 0],
        [5, 6],
        2,
    )
    _, [reject], _ = decode({"arm": "a", "reward": "odd"}, **listed)
    assert reject.detail.startswith('`reward` is "odd", which none of --success')


def test_a_listed_value_matches_in_any_type_but_a_code_is_no_number():
    assert statuses(200, 200.0, "200", "200.0", "0200", 500, success="200")[0] == [1] * 4 + [0] * 2
    assert statuses("00", "0", 0, "05", success="00")[0] == [1, 0, 0, 0]
    assert statuses(True, "TRUE", 1, False, success=True)[0] == [1, 1, 1, 0]
    assert statuses("réglé", "RÉGLÉ", "re\u0301gle\u0301", "regle", success="Réglé")[0] == [
        1,
        1,
        1,
        0,
    ]
    assert statuses(None, "", "timeout", success="")[0] == [1, 1, 0]


def test_skip_alone_leaves_the_other_rewards_as_numbers():
    assert statuses(0.5, -1, "n/a", 1, skip=(-1, "n/a")) == ([0.5, 1], [], 2)


def test_a_status_with_a_count_stands_for_that_many():
    rows, _, _ = decode({"arm": "a", "reward": "ok", "trials": 40}, success="ok")
    assert rows == [("default", "a", 40)]


def test_filters_come_before_any_fault():
    kinds = [GOOD | {"type": kind} for kind in ("pay", "retry", "refund", None)]
    others = [
        {"type": "login", "timestamp": "soon"},
        GOOD | {"type": "pay", "error": {"by": "user"}},
    ]
    rows, rejects, filtered = decode(
        *kinds, *others, where=("type=pay", "type=retry", "error.by!=user")
    )
    assert (len(rows), rejects, filtered) == (2, [], 4)
    assert len(decode(*kinds, where="type=")[0]) == 1
    assert len(decode(*kinds, where="type!=")[0]) == 3


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"where": "amount>=5"}, "FIELD=VALUE or FIELD!=VALUE"),
        ({"where": "type"}, "FIELD=VALUE or FIELD!=VALUE"),
        ({"success": "ok", "skip": "OK"}, "in both `success` and `skip`"),
    ],
)
def test_settings_that_make_no_sense_are_refused(fields, message):
    with pytest.raises(UsageError, match=message):
        load_settings(None, {"fields": fields})


def test_names_of_several_fields_never_collide():
    pairs = [("acme", "visa"), ("a/b", "c"), ("a", "b/c"), ("acme", None), (None, "acme")]
    events = [GOOD | {"shop": shop, "card": {"brand": brand}} for shop, brand in pairs]
    rows, _, _ = decode(*events, experiment=("shop", "card.brand"))
    names = ["acme/visa", "a%2Fb/c", "a/b%2Fc", "acme/default", "default/acme"]
    assert [row[0] for row in rows] == names
    rows, [reject], _ = decode(events[0], events[3], arm=("shop", "card.brand"))
    assert (rows[0][1], reject.detail) == ("acme/visa", "`card.brand` is missing or empty")


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("attributes.route.name", {"attributes": {"route.name": "x"}}),
        ("a.b.c.d", {"a.b": {"c.d": "x"}, "a": {"b": 1}}),
        ("attempts.1.route", {"attempts": [{"route": "no"}, {"route": "x"}, {"route": "no"}]}),
        ("attempts.1.route", {"attempts": {"1": {"route": "x"}}}),
        ("payload.route", {"payload": json.dumps({"route": "x", "note": 'a "quote" é'})}),
        ("a.b.0", {"a": json.dumps({"b": json.dumps(["x"])})}),
        ("a/b", b'{"a\\/b": "\\u0078", "reward": 1}'),
    ],
)
def test_any_place_can_be_named(place, message):
    message = message if isinstance(message, bytes) else message | {"reward": 1}
    rows, [reject], _ = decode(message, {"payload": "{broken", "reward": 1}, arm=place)
    assert (rows, reject.reason) == ([("default", "x", 1)], Reason.MISSING_ARM)


def test_the_key_a_header_and_the_topic_are_fields():
    metadata = {
        "@key": [b'{"shop": "acme"}', None],
        "@topic": [b"paid", b"failed"],
        "@header.x.route": [b"a", b"b"],
    }
    fields = {"experiment": "@key.shop", "arm": "@header.x.route", "reward": "@topic"}
    rows, _, _ = decode([{}, {}], {}, metadata=metadata, success="paid", **fields)
    assert rows == [("acme", "a", 1), ("acme", "a", 1), ("default", "b", 0)]


def test_a_bad_item_costs_only_itself():
    items = b'[{"arm":"a","reward":1}, 7, {"arm":"\xff"}, {"arm":"b"}, {"arm":"c","reward":0}]'
    for message, each in ((items, None), (b'{"all": %s}' % items, "all")):
        rows, rejects, _ = decode(GOOD, message, [], GOOD, each=each)
        assert "".join(row[1] for row in rows) == "aaca"
        assert sorted((r.detail[:6], r.origin, r.reason) for r in rejects) == [
            ("item 2", 1, Reason.MALFORMED),
            ("item 3", 1, Reason.MALFORMED),
            ("item 4", 1, Reason.MISSING_REWARD),
        ]


def test_a_list_that_is_cut_short_keeps_its_whole_items_and_says_so():
    whole = json.dumps([GOOD, GOOD]).encode()
    for cut in range(1, len(whole)):
        rows, rejects, _ = decode(whole[:cut], GOOD)
        assert (len(rows), len(rejects)) == (whole[:cut].count(b"}") + 1, 1)


def test_an_item_takes_what_it_lacks_from_its_message():
    message = {"experiment": "web", "arm": "z", "all": [GOOD, {"experiment": "app", "reward": 0}]}
    expected = [("web", "a", 1), ("app", "z", 0)]
    as_text = message | {"all": json.dumps(message["all"])}
    assert decode(message, [message], as_text, each="all")[0] == 3 * expected
    assert decode(GOOD | {"all": [{"reward": None}]}, each="all")[0] == []
    assert decode(message, each="all", reward="all.reward")[0] == expected
    assert decode(GOOD, {"all": GOOD}, {"all": []}, each="all") == (
        [("default", "a", 1)] * 2,
        [],
        0,
    )


def test_a_list_over_the_limit_is_one_reject():
    rows, [reject], _ = decode([GOOD] * 3, [GOOD] * 4, limits=Limits(list_length=3))
    assert (len(rows), reject.reason) == (3, Reason.TOO_LARGE)


@pytest.mark.parametrize("seed", range(3))
def test_escapes_come_out_as_json_loads_reads_them(seed):
    rng = random.Random(seed)
    arms = ["<" + "".join(rng.choices('aé支😀"\\/\b\n\x7f', k=9)) + ">" for _ in range(200)]
    inner = [{"p": json.dumps({"arm": arm}), "reward": 1} for arm in arms]
    assert [row[1] for row in decode(*inner, arm="p.arm")[0]] == arms


@pytest.mark.parametrize("times", [range(1900, 5000), range(9000, 30_000, 7), [19_795] * 300])
def test_times_are_read_alike_for_any_cut_and_across_a_restart(times):
    def read(size):
        found, state = [], Decoder(Fields(), Limits()).state()
        for start in range(0, len(times), size):
            values = [json.dumps(GOOD | {"timestamp": t}).encode() for t in times[start:][:size]]
            decoder = Decoder(Fields(), Limits())
            decoder.restore(state)
            found += decoder.decode(Records(values, np.zeros(len(values)), str))[0].time.tolist()
            state = decoder.state()
        return found

    unit = 86_400 if times[0] == times[1] else 1
    assert read(100) == read(len(times)) == [unit * time for time in times]
