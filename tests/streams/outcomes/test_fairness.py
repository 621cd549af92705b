"""Odd timing may cost outcomes, but never more of the successes than of the failures."""

import numpy as np
import pytest

from streams.batch import Reason
from tests.support.engine import figures_of
from tests.support.outcomes import Fed, event

MINUTE = "defaults.wait_seconds = 60\n"


def mean(fed):
    figures = figures_of(fed.finish().engine, "default")
    return figures["reward"].sum() / figures["count"].sum()


def clicks(size, arm=None, lag=lambda second: 0, skew=lambda n: 0):
    """Ten impressions a second, of which every tenth is clicked 20 s later."""
    events = []
    for n in range(size):
        second = n / 10
        events.append((second + lag(second), event(second + skew(n), n + 1, "a")))
        if n % 10 == 0:
            events.append((second + 20, event(second + 20 + skew(n), n + 1, arm, 1)))
    return [each for _, each in sorted(events, key=lambda pair: pair[0])]


def test_whole_outcomes_count_where_only_some_payments_are_pending_first():
    events = [event(t, t + 1, "a", None if t % 20 == 0 else 1) for t in range(1_000)]
    fed = Fed(MINUTE).feed(*events)
    assert mean(fed) == 0.95 and not fed.counts["orphans"]


@pytest.mark.parametrize("arm", [None, "a"])
def test_clicks_outlast_a_lag_of_the_impressions(arm):
    fed = Fed(MINUTE).feed(*clicks(8_000, arm, lag=lambda second: 200 * (second > 300)))
    assert mean(fed) == 0.1 and not fed.events


@pytest.mark.parametrize(
    "skew", [lambda n: -900 * (n % 3 == 1), lambda n: 900 * (n > 2_000 and n % 200 < 50)]
)
def test_a_producer_with_a_wrong_clock_fails_no_decision(skew):
    assert mean(Fed(MINUTE).feed(*clicks(6_000, skew=skew))) == pytest.approx(0.1, abs=0.002)


def test_time_that_the_daemon_was_down_fails_no_decision():
    fed = Fed(MINUTE).feed(*({"decision_id": n, "arm": "a"} for n in "pq"), now=1_000)
    fed.restart().feed({"decision_id": "r", "arm": "a"}, now=5_000)
    assert mean(fed.feed(*({"decision_id": n, "reward": 1} for n in "pqr"), now=5_001)) == 1


@pytest.mark.parametrize("arm", [None, "a"])
def test_the_mean_stays_fair_at_the_limit(arm):
    random, events = np.random.default_rng(1), []
    for n in range(20_000):
        events.append(event(n / 10, n + 1, "a"))
        events += [event(n / 10 + 5, n + 1, arm, 1)] * int(random.random() < 0.1)
    fed = Fed(MINUTE + "limits.waiting_events = 300")
    fed.feed(*sorted(events, key=lambda each: each["timestamp"]))
    assert {reject.reason for reject in fed.rejects} == {Reason.TOO_MANY_WAITING}
    assert mean(fed) == pytest.approx(0.1, abs=0.012)


def test_at_the_limit_a_busy_experiment_does_not_cost_a_quiet_one_its_newest_ids():
    fed = Fed(MINUTE + "limits.waiting_events = 500")
    quiet = [event(t, f"q{t}", "a", 1, experiment="quiet") for t in range(5)]
    fed.feed(*quiet, *(event(t / 10, t + 1, "a", 1) for t in range(1_000)), *quiet)
    assert fed.counts["repeated"] == 5 and fed.counts["forgotten"] >= 500


def test_an_outcome_answers_the_attempt_before_it_even_if_the_retry_has_come():
    fed = Fed().feed(event(0, "p", "a"), event(2, "p", "b"))
    fed.feed(event(1, "p", None, 0), event(3, "p", None, 1))
    assert fed.settled == [("a", 0, 0), ("b", 2, 1)]


def test_an_id_can_be_used_again_and_again():
    fed = Fed("defaults.wait_seconds = 10")
    for t in range(0, 9_000, 30):
        fed.feed(event(t, "p", "a"), event(t + 1, "p", None, 1))
    assert fed.finish().counts == {"accepted": 300}


def test_outcomes_do_not_pile_up_where_no_decisions_come():
    fed = Fed(MINUTE).feed(*(event(t, t + 1, None, 1) for t in range(2_000)))
    assert fed.engine.settling.entries < 400 and fed.counts["orphans"] > 1_600
