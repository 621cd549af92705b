import random
from collections import Counter

import numpy as np
import pytest

from streams.batch import Reason
from streams.decoding.columns import Column
from streams.decoding.ids import hash_ids
from streams.engine.view import EngineView
from tests.support.engine import batch_of, figures_of
from tests.support.outcomes import START, Fed, event

MINUTE = "defaults.wait_seconds = 60"


def test_a_repeat_counts_once_and_a_retry_on_another_arm_counts_too():
    fed = Fed().feed(*[event(0, "p", "a", 0)] * 10, event(1, "p", "b", 1), event(2, "p", "a", 1))
    assert fed.settled == [("a", 0, 0), ("b", 1, 1)]
    assert fed.counts == {"accepted": 2, "repeated": 10, "conflicting": 1}


def test_an_id_is_one_decision_only_within_an_experiment_and_for_a_while():
    fed = Fed(MINUTE).feed(event(0, 7, "a", 1), event(0, 7, "a", 1, experiment="other"))
    assert fed.feed(event(1, "7", "a", 1), event(500, 7.0, "a", 0)).counts["accepted"] == 3


def test_the_empty_name_turns_ids_off():
    assert len(Fed('fields.id = ""').feed(*[event(0, "p", "a", 1)] * 3).settled) == 3


def test_the_hashes_of_ids_never_change():
    column = Column.of(["payment-1", 7, "7", "007", None, ""])
    assert hash_ids(column.data, column.cells).tolist() == [
        -5902560156367576768,
        -5263148883975790373,
        -5263148883975790373,
        598044098496369465,
        0,
        0,
    ]


@pytest.mark.parametrize("arm", [None, "a"])
@pytest.mark.parametrize("outcome_first", [False, True])
def test_an_outcome_joins_its_decision_in_either_order(arm, outcome_first):
    pair = [event(1, "p", "a", propensity=0.25), event(5, "p", arm, 1)]
    fed = Fed().feed(event(0, "q", "b"), *pair[:: -1 if outcome_first else 1])
    assert fed.settled == []  # an earlier decision is still open
    assert fed.feed(event(6, "q", None, 0)).settled == [("b", 0, 0), ("a", 1, 1)]
    assert (fed.counts, fed.propensities[1]) == ({"accepted": 2}, 0.25)


def test_an_outcome_that_names_no_experiment_answers_in_each_and_in_its_units():
    fed = Fed("experiments.speed = { range = [0, 10], lower_is_better = true }")
    fed.feed(*(event(0, "p", name, experiment=name) for name in ("speed", "quality", "third")))
    fed.feed(event(1, "p", None, 0, experiment="third"), event(1, "p", None, 1)).finish()
    assert sorted(fed.settled) == [("quality", 0, 1), ("speed", 0, 0.9), ("third", 0, 0)]


def test_an_outcome_without_an_arm_answers_the_last_attempt():
    fed = Fed().feed(event(0, "p", "a"), event(1, "p", "b"), *[event(2, "p", None, 1)] * 2)
    assert fed.finish().counts == {"accepted": 2, "repeated": 1, "timed_out": 1}
    assert figures_of(fed.engine, "default")["reward"].tolist() == [0, 1]


def test_a_decision_fails_after_the_wait_and_what_comes_then_is_only_counted():
    fed = Fed(MINUTE).feed(event(0, "p", "a"), *(event(t, None, "b", 1) for t in range(1, 61)))
    assert fed.settled == []
    fed.feed(event(61, None, "b", 1), event(62, "p", None, 1), event(62, "stray", None, 1))
    assert fed.settled[:2] == [("a", 0, 0), ("b", 1, 1)] and len(fed.settled) == 62
    assert fed.finish().counts == {"accepted": 62, "timed_out": 1, "too_late": 1, "orphans": 1}


def test_where_only_successes_come_one_without_its_decision_does_not_count():
    shown = [event(t, t + 1, "a") for t in range(200)]
    fed = Fed(MINUTE).feed(*shown[:100], event(100, "lost", "a", 1), *shown[100:]).finish()
    assert fed.counts["orphans"] == 1 and figures_of(fed.engine, "default")["reward"] == 0


def test_a_pending_status_is_a_decision_only_with_an_id():
    fed = Fed('fields = { success = "paid", failure = "no", pending = "sent" }')
    fed.feed(event(0, "p", "a", "sent"), event(1, None, "a", "sent"), event(2, "p", "a", "paid"))
    assert (fed.settled, fed.rejects) == ([("a", 0, 1)], [])


def test_an_event_needs_an_arm_or_a_reward():
    fed = Fed().feed(event(0, "p"), event(0, None, None, 1), event(0, None, "a"))
    fed.feed(event(0, "q", "a"), event(1, "q", None, 7))
    assert [reject.reason for reject in fed.rejects] == [
        *(Reason.MISSING_ARM, Reason.MISSING_ARM, Reason.MISSING_REWARD, Reason.OUT_OF_RANGE)
    ]


def test_a_quiet_stream_settles_by_the_clock_but_only_while_it_is_heard():
    fed = Fed(MINUTE).feed(
        event(0, "p", "a"), event(1, "q", "a", 1), event(1, "r", None, 1), now=100
    )
    assert fed.take(fed.engine.pass_time(159, listening_since=0)).settled == []
    assert fed.take(fed.engine.pass_time(200, listening_since=150)).settled == []
    fed.take(fed.engine.pass_time(200, listening_since=0))
    assert fed.counts == {"accepted": 2, "timed_out": 1, "orphans": 1}


def test_one_wild_time_fails_no_decision():
    shown = [event(t, t + 1, "a") for t in range(30)]
    assert Fed().feed(*shown, event(40_000, "wild", "a"), event(30, "next", "a")).settled == []


def test_past_the_limit_old_ids_go_first_and_then_new_decisions_are_refused():
    fed = Fed("limits.waiting_events = 10")
    fed.feed(*(event(t, t + 1, "a", t % 2) for t in range(10)))
    fed.feed(*(event(t, t + 1, "a") for t in range(10, 25)))
    assert (fed.counts["forgotten"], EngineView(fed.engine).waiting_events) == (10, 10)
    assert [reject.reason for reject in fed.rejects] == [Reason.TOO_MANY_WAITING] * 5
    fed.feed(*(event(30, t + 1, None, 1) for t in range(10, 20)), event(31, "new", "a"))
    assert (len(fed.settled), len(fed.rejects)) == (20, 5)


def test_an_arm_expires_only_when_nothing_of_it_waits():
    fed = Fed("defaults.expire_after_seconds = 10").feed(event(0, "p", "a", 0), event(1, "q", "b"))
    fed.engine.expire(100)
    assert list(fed.engine.catalog.members[0]) == ["b"]
    fed.feed(event(2, "p", "c", 1), event(3, "q", None, 1)).restart()
    assert fed.settled == [("a", 0, 0), ("b", 1, 1), ("c", 2, 1)]


def test_a_checkpoint_costs_what_changed():
    fed, ids = Fed(), np.arange(1, 200_001)
    fed.engine.process(batch_of("a", np.full(len(ids), np.nan), times=START + ids / 1e3, ids=ids))
    whole = fed.checkpoint()
    fed.engine.process(batch_of("a", np.ones(100), times=START + 200, ids=ids[5::2000]))
    assert fed.checkpoint() < whole / 200


def traffic(seed, size=3_000):
    """Decisions of two experiments, and outcomes that come late, twice, first or never."""
    rng, events = random.Random(seed), []
    for n in range(size):
        second, experiment, arm = n / 10, rng.choice("xy"), rng.choice("abc")
        events += [(second, event(second, n + 1, arm, experiment=experiment))] * rng.choice(
            [1, 1, 2]
        )
        delay = rng.choice([-0.5, 0.2, 3, rng.uniform(0, 30), 90])
        names = rng.choice([{}, {"experiment": experiment}])
        outcome = event(second + max(delay, 0), n + 1, None, rng.randrange(2), **names)
        events += [(second + delay + k, outcome) for k in range(rng.choice([0, 1, 1, 1, 3]))]
    return [each for _, each in sorted(events, key=lambda pair: pair[0])]


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_the_obvious_twin_for_any_cut_and_restart(seed):
    events, rng = traffic(seed), random.Random(seed)
    decisions = {each["decision_id"]: each for each in events if each["arm"]}
    rewards = {
        each["decision_id"]: each["reward"]
        for each in events
        if not each["arm"] and each["timestamp"] - decisions[each["decision_id"]]["timestamp"] <= 60
    }
    whole = Fed(MINUTE).feed(*events)
    whole.take(whole.engine.pass_time(1_000, 0))
    expected = [
        (d["arm"], d["timestamp"] - START, rewards.get(id, 0)) for id, d in decisions.items()
    ]
    assert Counter(whole.settled) == Counter(expected)
    assert whole.counts["timed_out"] == len(decisions) - len(rewards)
    for name in "xy":
        seconds = {d["timestamp"] - START for d in decisions.values() if d["experiment"] == name}
        assert [row[1] for row in whole.settled if row[1] in seconds] == sorted(seconds)

    pieces = Fed(MINUTE)
    while events:
        size = rng.choice([1, 30, 900])
        pieces.feed(*events[:size])
        rng.choice([pieces.restart, pieces.checkpoint])()
        del events[:size]
    pieces.take(pieces.engine.pass_time(1_000, 0))
    assert (pieces.settled, pieces.counts) == (whole.settled, whole.counts)


def test_the_end_of_a_log_raises_nothing_for_the_outcomes_that_it_lacks():
    rng, events = random.Random(1), []
    for n in range(20_000):
        events.append(event(n / 10, n + 1, "a"))
        if rng.random() < 0.5:
            events.append(event(n / 10 + rng.uniform(0, 500), n + 1, None, 1))
    log = sorted(
        (e for e in events if e["timestamp"] < START + 2_000), key=lambda e: e["timestamp"]
    )
    fed = Fed().feed(*log).finish()
    assert fed.events == [] and figures_of(fed.engine, "default")["count"] == 20_000
