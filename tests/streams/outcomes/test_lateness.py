import numpy as np
import pytest

from streams.engine.view import EngineView
from tests.support.engine import batch_of, cut, figures_of
from tests.support.outcomes import START, Fed


def shifting(seed, delay, size=40_000, since=-np.inf, means=0.9):
    """Twenty decisions a second, whose traffic shifts between two arms, in order of arrival."""
    random, second = np.random.default_rng(seed), np.arange(size) / 20
    arm = (np.arange(size) // 5_000 + (random.random(size) < 0.03)) % 2
    reward = random.random(size) < means
    arrival = second + delay(random, reward)
    order = np.argsort(arrival, kind="stable")
    order = order[arrival[order] >= since]
    return batch_of(np.array(["a", "b"])[arm[order]], reward[order], times=START + second[order])


def fed_with(*batches):
    fed = Fed()
    for batch in batches:
        fed.take(fed.engine.process(batch))
    return fed


def hold(fed):
    return EngineView(fed.engine).outline("e").backlog.hold_seconds


DELAYS = {
    "late zeros": lambda random, reward: 50.0 * ~reward,
    "late ones": lambda random, reward: 50.0 * reward,
    "spread zeros": lambda random, reward: random.exponential(np.where(reward, 1, 20)),
    "some time out": lambda random, reward: 120.0 * ~reward * (random.random(len(reward)) < 0.5),
}


@pytest.mark.parametrize("since", [-np.inf, 300])
@pytest.mark.parametrize("kind", DELAYS)
def test_delay_that_depends_on_the_outcome_raises_nothing_and_loses_nothing(kind, since):
    raised = 0
    for seed in range(5):
        batch = shifting(seed, DELAYS[kind], since=since)
        fed = fed_with(batch)
        assert figures_of(fed.engine)["count"].sum() == len(batch)
        assert figures_of(fed.finish().engine)["reward"].sum() == batch.reward.sum()
        assert not [event for event in fed.events if event.type != "change"]
        raised += len(fed.events)
    assert raised <= 1


@pytest.mark.parametrize("means", [0.9, 0.05])
@pytest.mark.parametrize("seconds", [650, 1_800])
def test_zeros_that_come_after_the_wait_are_held_for_too(seconds, means):
    fed = fed_with(shifting(1, lambda _, reward: seconds * ~reward, size=120_000, means=means))
    assert hold(fed) == pytest.approx(1.1 * seconds, rel=0.02) and not fed.events


@pytest.mark.parametrize("share", [0.0005, 0.3])
def test_a_few_ancient_failures_or_a_slow_clock_hold_nothing(share):
    def delay(random, reward):
        return 3_000.0 * (random.random(len(reward)) < share) * (~reward | (share > 0.1))

    batch, _ = cut(shifting(1, delay, size=120_000), [90_000])
    assert hold(fed_with(batch)) == 0


@pytest.mark.parametrize("old", [1, 15])
def test_a_burst_of_old_failures_neither_wipes_nor_holds_an_experiment(old):
    second = np.arange(40_000.0)
    reward = np.random.default_rng(1).random(len(second)) < 0.97
    second[36_000 : 36_000 + old], reward[36_000 : 36_000 + old] = 14_000, False
    fed = fed_with(batch_of("a", reward, times=START + second))
    assert hold(fed) == 0 and figures_of(fed.engine)["trials"][0] > 39_900


def test_a_wild_first_time_leaves_no_lasting_harm():
    wild = batch_of("a", np.ones(1), times=START + 3e7)
    batch = shifting(1, DELAYS["spread zeros"])
    assert figures_of(fed_with(wild, batch).finish().engine)["trials"].sum() > 30_000


def test_a_stall_of_the_stream_raises_nothing():
    before, after = cut(shifting(1, DELAYS["late ones"]), [22_000])
    fed = fed_with(before)
    assert fed.take(fed.engine.pass_time(100, 0)).engine.settling.entries == 0
    assert fed.take(fed.engine.process(after, 100)).finish().events == []


def test_the_end_of_a_log_raises_nothing_for_the_successes_that_it_lacks():
    batch, _ = cut(shifting(1, DELAYS["late ones"]), [30_000])
    assert fed_with(batch).finish().events == []


def test_a_real_fall_is_still_found_and_dated():
    means = np.where(np.arange(40_000) < 32_000, 0.9, 0.5)
    events = fed_with(shifting(1, DELAYS["late zeros"], means=means)).events
    change = next(event for event in events if event.type == "change")
    assert change.started_at.timestamp() - START == pytest.approx(1_600, abs=2)
    assert [event.type for event in events].count("incident.opened") == 1


@pytest.mark.parametrize("spread", [0, 30])
def test_nothing_is_held_in_order_or_when_lateness_is_alike_for_all(spread):
    batch = shifting(1, lambda random, reward: random.uniform(0, spread, len(reward)))
    fed = fed_with(batch)
    assert (hold(fed), len(fed.settled)) == (0, len(batch))


def test_the_hold_ends_when_outcomes_are_in_order_again():
    batch = shifting(1, lambda random, reward: 50.0 * ~reward * (np.arange(len(reward)) < 9_000))
    first, second = cut(batch, [8_000])
    fed = fed_with(first)
    assert hold(fed) == pytest.approx(55, abs=1)
    assert hold(fed.take(fed.engine.process(second))) == 0


def test_a_stream_that_goes_back_in_time_is_still_watched():
    times, random = START + np.arange(3_000) / 10, np.random.default_rng(1)
    phases = (batch_of("a", random.random(3_000) < mean, times=times) for mean in (0.9, 0.2))
    assert "change" in [event.type for event in fed_with(*phases).finish().events]


def test_results_do_not_depend_on_cuts_restarts_or_pauses():
    batch = shifting(1, DELAYS["some time out"], size=12_000, means=np.repeat([0.9, 0.6], 6_000))
    whole, pieces = fed_with(batch), Fed()
    for piece in cut(batch, np.sort(np.random.default_rng(1).integers(len(batch), size=20))):
        pieces.take(pieces.engine.process(piece, now=100))
        pieces.take(pieces.restart().engine.pass_time(130, listening_since=100))
    assert (pieces.settled, pieces.events) == (whole.settled, whole.events)
    assert whole.events
