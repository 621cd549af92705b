"""Rewards that are not zeros and ones, through the whole engine."""

import re

import msgspec
import numpy as np
import pytest

from bandit_policy import GLRKLUCB
from benchmarks.continuous_cases import lognormal, normal, revenue
from benchmarks.continuous_engine import Ours, Window, first_verdict, regret
from streams.engine.view import EngineView
from streams.errors import UsageError
from tests.support.engine import batch_of, cut, engine_for, figures_of
from tests.support.incidents import restarted
from tests.support.outcomes import Fed, event

ANY = "[defaults]\ncontinuous = true\n"
SLOWER = ANY + "lower_is_better = true\n"


def ranged(high):
    return f"[defaults]\nrange = [0, {high}]\nlower_is_better = true\n"


def timed(values, step=10, arms="a", start=0, **columns):
    return batch_of(arms, values, times=1.7e9 + step * (start + np.arange(len(values))), **columns)


def events_of(config, batch):
    result = engine_for(config).process(batch)
    assert not result.rejects
    return result.events


def kinds(events):
    return [each.type.removeprefix("incident.") for each in events]


def steps(levels, lengths, deviation=2):
    return np.random.default_rng(1).normal(np.repeat(levels, lengths), deviation)


def figures(summary):
    return [float(each) for each in re.search(r"expected (\S+?)%? to ([-\d.]+)", summary).groups()]


@pytest.mark.parametrize("config", ["", ANY])
def test_a_rate_that_falls_from_95_to_80_percent_is_one_change_and_one_incident(config):
    change, opened = events_of(config, timed(steps([0.95, 0.8], [240, 48], 0.01), step=300))
    assert change.started_index == 241
    usual, now = figures(opened.summary)
    assert now / usual == pytest.approx(0.8 / 0.95, abs=0.02)


@pytest.mark.parametrize("config", [ranged(1_000), ranged(10**9), SLOWER])
def test_a_latency_steps_after_a_spike_whatever_the_range(config):
    values = steps([100, 900, 100, 130, 100], [50, 1, 49, 40, 60])
    events = events_of(config, timed(values, step=3_600))
    assert kinds(events) == ["change", "opened", "change", "resolved"]
    assert [events[0].started_index, events[2].started_index] == [101, 141]
    assert figures(events[1].summary) == pytest.approx([100, 130], abs=3)


@pytest.mark.parametrize(
    ("rule", "level", "pages"),
    [
        ("", 115, False),
        ("", 126, True),
        ('worse_by = "10%"', 115, True),
        ('worse_by = "50%"', 140, False),
        ("worse_by = 5", 108, True),
        ("worse_by = 50", 140, False),
        ("floor = 105", 110, True),
    ],
)
@pytest.mark.parametrize("config", [ranged(2_000), SLOWER])
def test_a_page_takes_a_fifth_or_what_the_user_says(config, rule, level, pages):
    values = steps([100, level, 100], [2_000, 2_000, 3_000], 5)
    events = events_of(f"{config}[defaults.incidents]\n{rule}", timed(values))
    assert kinds(events).count("change") == 2
    assert [kind for kind in kinds(events) if kind != "change"] == ["opened", "resolved"] * pages


@pytest.mark.parametrize(("usual", "worse"), [(1, 1_000), (0, 5), (1e-9, 2e-9)])
def test_a_rise_of_any_size_pages_soon_and_recovers(usual, worse):
    values = np.repeat([usual, worse, usual], [1_000, 100, 1_000]) * steps([1], [2_100], 0.1)
    events = events_of(SLOWER, timed(values))
    assert kinds(events) == ["change", "opened", "change", "resolved"]
    assert events[1].at.timestamp() < 1.7e9 + 10 * 1_030


@pytest.mark.parametrize("config", [ANY, SLOWER])
def test_young_arms_and_arms_of_other_sizes_do_not_page(config):
    random, row = np.random.default_rng(1), np.arange(60_000)
    scores = random.choice([1, 9, 10], len(row), p=[0.08, 0.12, 0.8]) * np.where(row % 2, 1, 200)
    batch = batch_of(row % 2, scores, experiments=row // 2_000, times=1.7e9 + 10.0 * (row % 2_000))
    assert "opened" not in kinds(events_of(config, batch))


@pytest.mark.parametrize(("usual", "worse"), [(-100, -130), (10, -50), (0, -3)])
def test_negative_rewards_page_with_true_figures(usual, worse):
    events = events_of(ANY, timed(steps([usual, worse], [2_000, 200])))
    assert kinds(events)[:2] in (["change", "opened"], ["opened", "change"])
    [opened] = [each for each in events if each.type == "incident.opened"]
    assert figures(opened.summary) == pytest.approx([usual, worse], abs=0.2 * (usual - worse) + 0.5)


def test_arms_that_all_slow_a_little_page_together():
    means = np.tile([50, 100, 200, 400] * 5, 3_000) * np.repeat([1, 1.35], [58_000, 2_000])
    values = means * lognormal(0.8)(np.random.default_rng(1), len(means))
    events = events_of(SLOWER, timed(values, step=1, arms=(np.arange(60_000) % 20).astype(str)))
    [opened] = [each for each in events if each.type == "incident.opened"]
    assert re.search(r"overall mean of 20 arms is [345]\d% higher than expected", opened.summary)


def test_a_daily_cycle_of_latency_is_learned_and_a_slow_night_still_pages():
    hour = np.arange(24 * 60 * 12) / 60
    means = (
        100 * (1.3 + 0.3 * np.sin(2 * np.pi * hour / 24)) * np.where(hour > 11 * 24 + 17, 1.5, 1)
    )
    values = (means * lognormal(0.1)(np.random.default_rng(1), len(hour)))[hour < 11 * 24 + 20]
    pages = [e.at for e in events_of(SLOWER, timed(values, step=60)) if e.type == "incident.opened"]
    hours = [(at.timestamp() - 1.7e9) / 3_600 for at in pages]
    assert [each for each in hours if each > 48] == [pytest.approx(11 * 24 + 17.5, abs=0.5)]


@pytest.mark.parametrize("after", [revenue(0.014), revenue(0.02, 0.7)])
def test_a_fall_of_mostly_zero_revenue_is_found(after):
    random = np.random.default_rng(1)
    values = np.append(revenue(0.02)(random, 100_000), after(random, 200_000))
    events = events_of(ANY, timed(values, step=1))
    [change] = [each for each in events if each.type == "change"]
    assert change.detected_index > 100_000
    assert change.mean_after / change.mean_before == pytest.approx(0.7, abs=0.12)
    assert all(e.at.timestamp() > 1.7e9 + 100_000 for e in events if e.type != "change")


def test_the_first_fraction_after_a_million_zeros_and_ones():
    random, engine = np.random.default_rng(1), engine_for()
    assert not engine.process(timed(random.random(1_000_000) < 0.9, step=0.1)).events
    later = np.append(0.5, random.random(20_000) < 0.9)
    assert not engine.process(timed(later, step=0.1, start=1_000_000)).events
    assert figures_of(engine)["trials"] == 1_020_001
    events = engine.process(timed(random.random(300) < 0.5, step=0.1, start=1_020_001)).events
    assert sorted(kinds(events)) == ["change", "opened"]


def test_an_incident_that_is_open_goes_on_when_rewards_become_continuous():
    random, engine = np.random.default_rng(1), engine_for()
    counts = random.binomial(10, np.repeat([0.9, 0.4], [1_000, 50]))
    assert "opened" in kinds(engine.process(timed(counts, trials=10)).events)
    events = engine.process(timed(steps([0.4, 0.9], [100, 1_000], 0.01), start=1_050)).events
    assert kinds(events) == ["change", "resolved"]
    assert re.search(r"back at (89|90)\.\d% from 4[0-4]\.", events[1].summary)


def test_zeros_and_ones_have_the_same_events_with_no_range():
    batch = timed(np.random.default_rng(1).random(9_000) < np.repeat([0.9, 0.5, 0.9], 3_000))
    plain, unbounded = (events_of(config, batch) for config in ("", ANY))
    assert [each.id for each in plain] == [each.id for each in unbounded] and len(plain) == 4


@pytest.mark.parametrize("policy", ["glr-klucb", "track-and-stop"])
def test_cuts_and_restarts_change_nothing(policy):
    random, config = np.random.default_rng(1), f'{SLOWER}policy = "{policy}"'
    arms = random.integers(0, np.linspace(2, 5.9, 8_000).astype(int))
    means = random.choice([100, 100, 110, 190], (5, 4))[arms, np.arange(8_000) // 2_000]
    batch = timed((means - 60) * normal(1, 0.5)(random, 8_000), arms=arms.astype(str))
    whole, engine, events = events_of(config, batch), engine_for(config), []
    for piece in cut(batch, [1, 3, 7, 12, 40, *range(500, 8_000, 750)]):
        events += engine.process(piece).events
        engine, _ = restarted(engine, config)
    assert sorted(events, key=lambda e: e.id) == sorted(whole, key=lambda e: e.id)
    assert {"change", "opened"} <= set(kinds(whole))


def test_figures_are_in_the_users_units():
    engine = engine_for(SLOWER)
    engine.process(timed(np.append(steps([250], [1_000], 10), 7.0), arms=["a"] * 1_000 + ["b"]))
    known, new = figures_of(engine)
    assert 248 < known["lower"] < known["mean"] < known["upper"] < 252
    assert known["expected"] == pytest.approx(250, abs=2) and 248 < known["index"] < 250
    assert known["smallest_fall"] == pytest.approx(50, abs=8)
    assert new["mean"] == 7 and np.isnan([new["lower"], new["upper"], new["index"]]).all()


@pytest.mark.parametrize("config", ["range = [0, 2000]", "continuous = true"])
def test_steering_among_latencies_has_half_the_regret_of_a_window(config):
    problem = lognormal(0.5), [[100, 110, 120, 150, 200]], -1, 30_000, np.random.default_rng(1)
    ours = regret(Ours(f"{config}\nlower_is_better = true", 5), *problem)
    assert ours < 0.5 * regret(Window(-1, 5), *problem)


def test_the_python_policy_follows_a_change_despite_a_wild_reward():
    random, policy, pulls = np.random.default_rng(1), GLRKLUCB(seed=1, continuous=True), []
    policy.update("b", 1e9)
    for step in range(2_000):
        pulls.append(arm := policy.pull("ab"))
        policy.update(arm, random.normal(-130 if arm == "b" else -100 - 60 * (step >= 1_000), 5))
    assert pulls[:1_000].count("a") > 950 and pulls[1_000:].count("b") > 900


@pytest.mark.parametrize("units", ["range = [0, 120]", "continuous = true"])
@pytest.mark.parametrize(
    ("policy", "verdict"), [('"track-and-stop"', "b"), ('"murphy"\noptions.threshold = 3', "below")]
)
def test_a_clear_gap_between_latencies_is_settled_in_tens_of_events(units, policy, verdict):
    config = f"{units}\nlower_is_better = true\npolicy = {policy}"
    found = first_verdict(config, [normal(3.8, 0.28), normal(2.5, 0.28)], np.random.default_rng(1))
    assert found[0] == verdict and found[1] < (100 if verdict == "b" else 200)


@pytest.mark.parametrize("position", [0, 20])
@pytest.mark.parametrize(
    ("policy", "others"),
    [('"track-and-stop"', [1_100]), ('"murphy"\noptions.threshold = 1000', [])],
)
def test_one_timeout_holds_up_only_a_verdict_that_it_speaks_against(policy, others, position):
    def verdicts(extreme):
        values = np.random.default_rng(1).normal([800, *others], 100, (400, 1 + len(others)))
        values[position, 0] = extreme
        batch = timed(values.ravel(), arms=list("ab"[: values.shape[1]]) * 400)
        return kinds(events_of(f"{SLOWER}policy = {policy}", batch)).count("verdict")

    assert [verdicts(each) for each in (800, 30_000, -30_000)] == [1, 0, 1]


def test_a_wildly_quick_call_does_not_cancel_a_timeout():
    values = np.random.default_rng(1).normal([800, 1_100], 100, (400, 2))
    values[[5, 8], 0] = 30_000, -30_000
    batch = timed(values.ravel(), arms=list("ab") * 400)
    assert "verdict" not in kinds(events_of(SLOWER + 'policy = "track-and-stop"', batch))


def test_a_few_small_rows_among_large_sums_do_not_hold_up_a_verdict():
    random, samples = np.random.default_rng(0), []
    for _ in range(5):
        trials = np.where(random.random(400) < 0.1, 1, 1_000)
        sums = random.normal(np.tile([800, 820], 200) * trials, 200 * np.sqrt(trials))
        batch = timed(sums, arms=list("ab") * 200, trials=trials)
        events = events_of(SLOWER + 'policy = "track-and-stop"', batch)
        samples += [each.samples for each in events if each.type == "verdict"][:1]
    assert len(samples) == 5 and np.median(samples) < 150_000


def test_a_run_of_zeros_does_not_show_that_revenue_is_low():
    config = ANY + 'policy = "murphy"\noptions.threshold = 0.5'
    assert not events_of(config, timed([0.0] * 150 + [40.0] + [0.0] * 150))


@pytest.mark.parametrize(
    ("limits", "good"),
    [("bad_above = 200", 3), ("bad_below = 200", 2), ("bad_below = 0\nbad_above = 200", 2)],
)
def test_limits_turn_measurements_into_successes(limits, good):
    engine = engine_for(SLOWER + limits)
    result = engine.process(batch_of("a", [-5, 150, 200, 1e6, 300], trials=[1, 1, 1, 1, 2]))
    assert figures_of(engine)["mean"] == good / 4
    assert "send each measurement alone" in result.rejects[0].detail


@pytest.mark.parametrize(
    ("config", "reward", "trials", "advice"),
    [
        ("", 250, 1, "--continuous"),
        ("", 0.9, 100, "--continuous"),
        ("defaults.range = [1, 10]", 9.2, 100, "is this a mean, not a sum?"),
    ],
)
def test_refusals_say_what_to_do(config, reward, trials, advice):
    [reject] = engine_for(config).process(batch_of("a", [reward], trials=trials)).rejects
    assert advice in reject.detail


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (ANY + 'policy = "exp3s"', "exp3s needs rewards in a range"),
        (ANY + "options.alpha = 0.1", "published form needs rewards in a range"),
        (ANY + 'incidents.worse_by = "a lot"', "must be a percentage"),
        (ANY + "bad_above = 1\nbad_below = 2", "every reward would be bad"),
    ],
)
def test_settings_that_cannot_work_are_refused(config, message):
    with pytest.raises((UsageError, msgspec.ValidationError), match=message):
        engine_for(config)


def test_an_experiment_goes_on_when_it_is_switched_to_the_published_policy():
    engine, arms = engine_for(ranged(200)), ["a", "b"] * 300
    engine.process(timed(np.tile([100, 130], 300) + steps([0], [600]), arms=arms))
    engine, _ = restarted(engine, ranged(200) + "options.published = true")
    assert EngineView(engine).allocation("e").weights["a"] > 0.5
    later = timed(np.tile([170, 130], 300) + steps([0], [600]), arms=arms, start=600)
    assert kinds(engine.process(later).events) == ["change", "opened"]
    assert EngineView(engine).allocation("e").weights["b"] > 0.5


def test_saved_state_may_lose_its_bounds_but_not_gain_any():
    engine = engine_for()
    engine.process(batch_of("a", [0, 1]))
    engine, _ = restarted(engine, ANY)
    engine.process(batch_of("a", [299]))
    assert figures_of(engine)["mean"] == 100
    with pytest.raises(UsageError, match="recorded with continuous = true"):
        restarted(engine, "defaults.bad_above = 5")


@pytest.mark.parametrize(("config", "worth"), [(ANY, 0), (SLOWER, 500)])
def test_a_decision_that_times_out_earns_nothing_or_takes_nearly_the_longest(config, worth):
    fed = Fed(config).feed(event(0, "x", "a"), event(1, "y", "b", 700), event(2, "z", "b", 300))
    fed.feed(event(700, "w", "b", 500)).finish()
    assert figures_of(fed.engine, "default")["mean"].tolist() == [worth, 500]


def test_whole_sums_with_no_range_are_not_counts_of_ones():
    sums = 20.0 * np.random.default_rng(1).binomial(1_000, np.repeat([0.02, 0.01], [2_000, 50]))
    events = events_of(ANY, timed(sums, trials=1_000))
    [change] = [each for each in events if each.type == "change"]
    assert change.started_index == pytest.approx(2_000_000, abs=5_000)


@pytest.mark.parametrize(
    ("units", "base"),
    [({"continuous": True}, 0), ({"continuous": True}, 5), ({"range": (0, 200)}, 0)],
)
def test_an_arm_whose_first_rewards_are_equal_is_tried_until_its_rare_ones_show(units, base):
    random, policy, pulls = np.random.default_rng(1), GLRKLUCB(seed=1, **units), []
    for _ in range(40):
        policy.update("rare", base)
    for _ in range(4_000):
        pulls.append(arm := policy.pull(["rare", "often"]))
        chance, size = (0.03, 200) if arm == "rare" else (0.3, 10)
        policy.update(arm, base + size * (random.random() < chance))
    assert pulls[2_000:].count("rare") > 1_500


def steered(player, means, random):
    """Yield the weights for each hundred views, of which 3% buy. There are 3,000 views an hour."""
    for step, each in enumerate(means):
        yield (weights := player.weights())
        arms = random.choice(3, 100, p=weights / weights.sum())
        values = each[arms] * revenue(0.03)(random, 100)
        batch = timed(values, step=1.2, arms=player.names[arms], start=100 * step)
        player.events += player.engine.process(batch).events


@pytest.mark.parametrize("seed", range(3))
def test_an_arm_that_sells_again_gets_its_traffic_back(seed):
    means = np.repeat([[1, 0.6, 0.5], [0, 0.6, 0.5], [1, 0.6, 0.5]], [300, 180, 300], axis=0)
    weights = np.array([*steered(Ours("continuous = true", 3), means, np.random.default_rng(seed))])
    assert weights[420:480, 0].mean() < 0.05 and weights[-60:, 0].mean() > 0.5


def test_steering_among_steady_revenues_silences_no_arm():
    for seed in range(30):
        player = Ours("continuous = true", 3)
        list(steered(player, np.tile([1, 0.75, 0.5], (90, 1)), np.random.default_rng(seed)))
        assert not [e for e in player.events if e.type != "change" and "silent" in e.summary]


def test_an_arm_that_never_earns_is_tried_less_and_less():
    random, policy, pulls = np.random.default_rng(1), GLRKLUCB(seed=1, continuous=True), []
    for _ in range(4_000):
        pulls.append(arm := policy.pull("ab"))
        policy.update(arm, 10 * (arm == "b" and random.random() < 0.3))
    assert 0 < pulls[2_000:].count("a") < 80


def test_a_few_zeros_leave_room_in_the_interval_for_rare_rewards():
    engine = engine_for(ANY)
    engine.process(timed([0] * 14 + [0, 0, 10] * 100, arms=["a"] * 14 + ["b"] * 300))
    zeros, other = figures_of(engine)
    assert zeros["index"] >= zeros["upper"] > other["upper"]


def test_one_wild_value_is_in_the_mean_and_not_in_its_interval():
    engine, values = engine_for(SLOWER), steps([400], [1_000], 40)
    values[500] = 5e6
    engine.process(timed(values))
    [arm] = figures_of(engine)
    assert arm["mean"] == pytest.approx(values.mean())
    assert 390 < arm["index"] <= arm["lower"] < 400 < arm["upper"] < 410


def test_saved_state_may_move_its_limit_but_not_turn_it_round():
    engine = engine_for("defaults.bad_above = 200")
    engine.process(batch_of("a", [100, 300]))
    engine, _ = restarted(engine, "defaults.bad_above = 50")
    with pytest.raises(UsageError, match="recorded with bad_above"):
        restarted(engine, "defaults.bad_below = 200")
