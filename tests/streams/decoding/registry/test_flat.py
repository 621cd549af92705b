"""The scanner of flat Protobuf fields, against Google's library as its twin."""

import math
import random

import numpy as np
import pytest
from google.protobuf.json_format import ParseDict

from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.decoding.registry.client import Definition
from streams.decoding.registry.objects import frame_of
from streams.decoding.registry.protobuf import ProtobufSchema
from streams.decoding.registry.wanted import Wanted
from tests.support.registry import proto_class

SIGNED, LONG = [0, 1, -1, 300, 2**31 - 1, -(2**31)], [0, -1, 2**63 - 1, -(2**63)]
SCALARS = {
    **dict.fromkeys(["int32", "sint32", "sfixed32"], SIGNED),
    **dict.fromkeys(["int64", "sint64", "sfixed64"], LONG),
    **dict.fromkeys(["uint32", "fixed32"], (0, 7, 2**32 - 1)),
    **dict.fromkeys(["uint64", "fixed64"], (0, 7, 2**63 - 1) * 4 + (2**64 - 1,)),
    **dict.fromkeys(["float", "double"], (0.0, 0.7, -2.5, "NaN", "Infinity")),
    "bool": [False, True],
    "string": ["", "a", "東京" * 30],
    "bytes": ["", "/w=="],
    "Status": ["CHARGED", "FAILED", 9],
}
TYPES = {
    **SCALARS,
    **{f"optional {kind}": SCALARS[kind] for kind in ("sint32", "double", "string", "Status")},
    **{f"google.protobuf.{k.title()}Value": SCALARS[k] for k in ("float", "bool", "string")},
    "google.protobuf.Timestamp": ["1970-01-01T00:00:00Z", "1960-03-13T12:00:00.000250999Z"],
}
VALUES = {f"f{n}": values for n, values in enumerate(TYPES.values(), 1)}
# The fields that are not read hold bytes, since only the library would see damage within them.
FIELDS = " ".join(f"{kind} f{n} = {n};" for n, kind in enumerate(TYPES, 1))
FIELDS += "oneof result { int32 approved = 101; bytes declined = 102; } repeated bytes list = 103;"
TEXT = f"""
syntax = "proto3";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
message Event {{ {FIELDS} Inner inner = 100; }}
message Inner {{ {FIELDS} }}
enum Status {{ CHARGED = 0; FAILED = 1; }}
"""
NAMES = [f"{place}{name}" for place in ("", "inner.") for name in [*VALUES, "approved"]]


@pytest.fixture(scope="module")
def schema():
    return ProtobufSchema(Definition("PROTOBUF", TEXT, {}), None)


@pytest.fixture(scope="module")
def bodies():
    chance, kind = random.Random(1), proto_class(TEXT, "Event")

    def event():
        fields = {name: chance.choice(each) for name, each in VALUES.items()}
        fields |= chance.choice([{"approved": 0}, {"declined": "bm8="}]) | {"list": ["", ""]}
        return dict(chance.sample(list(fields.items()), chance.choice([0, 1, 5, len(fields)])))

    events = [event() | chance.choice([{}, {"inner": event()}]) for _ in range(300)]
    return [ParseDict(each, kind()).SerializeToString() for each in events]


def share_scanned(schema, bodies):
    """Check that the library makes the same of each message that the scanner has read."""
    fields = Fields(time="f4", propensity="inner.f12", where=tuple(f"{n}!=x" for n in NAMES))
    wanted, payloads = Wanted.in_values(fields), [b"\0" + body for body in bodies]
    (ours,), read = schema.scanner(wanted)(payloads, 10**6), schema.reader(wanted)
    theirs = frame_of({row: read(payloads[row]) for row in ours.origins.tolist()}, fields, Limits())
    assert ours.columns.keys() == theirs.columns.keys()
    for name in ours.columns:
        one, other = (frame.column(name).values(np.arange(len(ours))) for frame in (ours, theirs))
        assert list(map(repr, one)) == list(map(repr, other)), name
    return len(ours) / len(bodies)


def test_every_type_is_read_as_the_library_reads_it(schema, bodies):
    assert 0.85 < share_scanned(schema, bodies) < 1  # all but the numbers of 64 bits


def test_messages_that_are_merged_cut_or_changed_are_read_alike_or_left(schema, bodies):
    chance, changed = random.Random(2), []
    for body in list(filter(None, bodies)) * 20:
        at = chance.randrange(len(body))
        changed += [body[:at], body[:at] + chance.randbytes(1) + body[at + 1 :]]
    changed += [chance.choice(bodies) + chance.choice(bodies) for _ in range(2000)]
    assert 0.1 < share_scanned(schema, changed) < 0.9


@pytest.mark.parametrize("name", ["inner", "result", "list.0"])
def test_other_places_are_left_to_the_library(schema, bodies, name):
    scan = schema.scanner(Wanted.in_values(Fields(arm=name)))
    assert list(scan([b"\0" + body for body in bodies], math.inf)) == []
