"""What is expected of an arm, and what it takes to page."""

import re

import numpy as np
import pytest

from streams.config.incidents import IncidentRules
from streams.engine.view import EngineView
from tests.support.engine import engine_for, figures_of
from tests.support.incidents import HOUR, feed, hour_of, kinds, pages, told
from tests.support.reward_logs import cycle, draw, during, flights, hours, pick, replay, spans


@pytest.mark.parametrize("nights", [range(2, 5), range(9)], ids=["three nights", "every night"])
@pytest.mark.parametrize(("blip", "start"), [(1 / 12, 14), (1 / 12, 3), (2, 3)])
def test_a_dead_arm_pages_whatever_its_history(nights, blip, start):
    hour = hours(10, 720)
    blips = np.isin(hour // 24, nights) & during(hour % 24, 3, blip)
    log = draw(1, hour, np.where(blips | (hour >= 216 + start), 0, 0.9))
    assert pages(told(log), after=216)[0] == pytest.approx(216 + start, abs=0.4)


def test_an_arm_that_is_dead_from_its_first_event_pages():
    arm = np.where(HOUR < 10, 0, pick(1, HOUR, [9, 1]))
    (opened,) = told(draw(1, HOUR, 0.9 * (arm == 0), arm))
    assert opened.arms == ["arm-1"] and hour_of(opened) < 11.5
    assert "has been at 0.0%" in opened.summary


def test_a_second_arm_that_fails_is_an_update():
    arm = (HOUR > 1.03).astype(int)
    log = draw(1, HOUR, np.where(np.where(arm, HOUR > 9, HOUR > 1), 0, 0.9), arm)
    opened, updated = told(log[HOUR < 10])
    assert (opened.arms, updated.arms) == (["arm-0"], ["arm-1", "arm-0"])
    assert (updated.type, updated.incident) == ("incident.updated", opened.incident)
    assert hour_of(updated) < 9.05 and updated.id != opened.id


@pytest.mark.parametrize("seed", range(10))
def test_an_outage_soon_after_another_arms_recovery_is_told(seed):
    arm = pick(seed, HOUR, [1, 1])
    down = np.where(arm, HOUR >= 12.5, during(HOUR, 10, 2))
    events = told(draw(seed, HOUR, np.where(down, 0, 0.9), arm)[HOUR < 12.7])
    assert events[-1].arms == ["arm-1"] and 12.5 < hour_of(events[-1]) < 12.56


def test_getting_much_worse_is_an_update_and_wavering_is_none():
    mean = np.select([HOUR < 10, HOUR < 14, HOUR < 18, HOUR < 22], [0.95, 0.75, 0.65, 0.8], 0.05)
    _, updated = told(draw(1, HOUR, mean))
    assert updated.type == "incident.updated" and 22 < hour_of(updated) < 22.1


def test_a_wave_of_failing_arms_sends_few_updates_and_names_them_all():
    arm = pick(1, HOUR, [1] * 60)
    events = told(draw(1, HOUR, np.where(30 + arm / 20 < HOUR, 0, 0.9), arm))
    assert len(events) < 15 and len(events[-1].arms) == 60


@pytest.mark.parametrize("late", [12, 40])
def test_a_run_of_late_successes_is_no_recovery(late):
    mean = np.repeat([0.9, 0, 1, 0, 0.9], [3_000, 100, late, 6, 30_000])
    hour = np.arange(len(mean)) / 36_000
    arm = (np.arange(len(mean)) >= 3_106 + late).astype(int)
    assert kinds(told(draw(1, hour, mean, arm))) == ["opened"]


def test_a_partial_recovery_stays_open():
    mean = np.select([HOUR < 10, HOUR < 12], [0.95, 0.1], 0.85)
    assert kinds(told(draw(1, HOUR, mean))) == ["opened"]


@pytest.mark.parametrize("start", [3, 14, 20, 30])
def test_an_early_outage_does_not_pass_for_a_cycle(start):
    hour = hours(20, 200)
    assert kinds(told(draw(1, hour, np.where(hour < start, 0.95, 0.4)))) == ["opened"]


def test_a_fall_at_the_peak_pages_though_it_stays_above_the_trough():
    hour = hours(11)
    log = draw(1, hour, np.where(during(hour, 238.5, 3), 0.7, cycle(hour)))
    assert pages(told(log), after=48) == pytest.approx([238.6], abs=0.1)


@pytest.mark.parametrize("shares", [[1], [88, 9, 3]])
@pytest.mark.parametrize("phase", range(0, 24, 2))
def test_a_new_cycle_is_one_incident_at_most(phase, shares):
    hour = hours(4)
    events = told(draw(phase, hour, cycle(hour + phase), pick(phase, hour, shares)))
    assert kinds(events).count("opened") == kinds(events).count("resolved") <= 1
    assert pages(events, after=24) == []


@pytest.mark.parametrize("start", [0, 33, 100, 125, 150])
def test_only_the_first_weekend_pages(start):
    hour = hours(28, 300)
    log = draw(1, hour, np.where((hour + start) % 168 >= 120, 0.75, 0.9))
    assert pages(told(log), after=168) == []


@pytest.mark.parametrize("shift", [-1, 1])
@pytest.mark.parametrize(
    "shape",
    [
        cycle,
        lambda local: np.where(during(local % 24, 2.5, 3), 0.6, 0.92),
        lambda local: np.where(local % 168 >= 120, 0.75, 0.9),
    ],
    ids=["smooth", "a nightly job", "weekends"],
)
def test_a_daylight_saving_change_does_not_page(shape, shift):
    hour = hours(36)
    assert pages(told(draw(1, hour, shape(hour + shift * (hour > 482)))), after=168) == []


def test_one_arms_own_nightly_dip_becomes_ordinary():
    hour = hours(14)
    arm = pick(1, hour, [1] * 5)
    events = told(draw(1, hour, np.where((arm == 0) & during(hour % 24, 3, 1), 0.6, 0.92), arm))
    assert pages(events) and pages(events, after=120) == []


@pytest.mark.parametrize("shares", [[1, 1], [1, 1, 1, 1], [95, 5]])
@pytest.mark.parametrize("seed", [1, 5, 7])
def test_another_arms_improvement_is_no_fall(shares, seed):
    hour = hours(12)
    arm = pick(seed, hour, shares)
    mean = np.where(during(hour, 30, 2), 0.4, np.where((arm == 0) & (hour > 100), 0.93, 0.7))
    assert pages(told(draw(seed, hour, mean, arm)), after=33) == []


def test_joint_outages_that_keep_coming_all_page():
    hour = hours(30)
    down = (hour > 60) & (hour % 73 < 1)
    events = told(draw(1, hour, np.where(down, 0.5, 0.93), pick(1, hour, [1] * 4)))
    opened = [hour_of(event) for event in events if event.type == "incident.opened"]
    assert opened == pytest.approx(np.arange(73, 720, 73), abs=0.2)


def wobbling(seed, hour, size):
    """A mean whose log-odds wander, with a memory of some hours."""
    steps = np.random.default_rng(seed).normal(0, size / 3, int(hour[-1]) + 42)
    wander = np.convolve(steps, np.exp(-np.arange(40) / 17), "valid")
    return 1 / (1 + np.exp(-2 - np.interp(hour, np.arange(len(wander)), wander)))


def test_a_busy_stream_that_wobbles_is_quiet_and_still_shows_an_outage():
    hour = hours(60, 60)
    mean = np.where(during(hour, 1_400, 1), 0.45, wobbling(1, hour, 0.4))
    paged = pages(told(draw(1, hour, mean, trials=5_000)), after=168)
    assert len(paged) <= 10
    assert any(1_400 <= hour < 1_400.5 for hour in paged)


@pytest.mark.parametrize(("floor", "flipped"), [(0.7, False), (0.3, True)])
def test_a_floor_always_pages(floor, flipped):
    hour = hours(10)
    mean = cycle(hour, 0.62, 0.94)
    settings = {"incidents": IncidentRules(floor=floor), "lower_is_better": flipped}
    events = told(draw(1, hour, 1 - mean if flipped else mean), **settings)
    assert [hour // 24 for hour in pages(events, after=24)] == list(range(1, 10))
    assert f"{'over' if flipped else 'under'} its floor of {floor:.1%}" in events[-2].summary
    assert told(draw(1, hour, 0.27 if flipped else 0.73), **settings) == []
    assert kinds(told(draw(1, hour, 0.33 if flipped else 0.67), **settings)) == ["opened"]


def test_one_setting_makes_it_keener_or_quieter():
    log = flights()
    counts = [
        len(spans(replay(log, incidents=IncidentRules(pages_a_month=n)))) for n in (0.3, 3, 10)
    ]
    assert counts[0] < 0.7 * counts[1] < 0.5 * counts[2]


@pytest.mark.parametrize("usual", [0.02, 0.6, 0.95])
def test_the_smallest_fall_is_about_what_pages_within_an_hour(usual):
    hour = hours(2, 3_000)
    engine = engine_for()
    feed(engine, draw(1, hour, usual))
    (figures,) = figures_of(engine, "checkout")
    assert figures["expected"] == pytest.approx(usual, rel=0.1)

    def caught(factor):
        hour = hours(2 + 1 / 24, 3_000)
        mean = np.where(hour < 48, usual, usual - factor * figures["smallest_fall"])
        return sum(bool(told(draw(seed, hour, mean))) for seed in range(10))

    assert caught(0.7) <= 2 and caught(1.25) >= 8


def test_the_pool_names_only_the_arms_in_trouble():
    for seed in range(10):
        arm = pick(seed, HOUR, [1] * 8)
        events = told(draw(seed, HOUR, np.where(during(HOUR, 30, 2) & (arm < 6), 0.5, 0.93), arm))
        assert sorted(events[-1].arms) == [f"arm-{number}" for number in range(6)]


def closed_loop(seed, low):
    """Five routes at 20 payments a second, of which the best is out for the last ten minutes."""
    engine = engine_for(f"experiments.checkout.arms = {[f'arm-{n}' for n in range(5)]}")
    engine.configure()
    events, view = [], EngineView(engine)
    for step, hour in enumerate(hours(40 / 1_440, 72_000).reshape(-1, 40)):
        weights, own = view.allocation("checkout").weights, 10_000 * seed + step
        arm = pick(own, hour, [weights[name] for name in sorted(weights)])
        means = np.array([0.9 if hour[0] < 0.5 else low, 0.88, 0.87, 0.85, 0.82])
        events += feed(engine, draw(own, hour, means[arm], arm))
    return events


@pytest.mark.parametrize("low", [0.6, 0.8])
@pytest.mark.parametrize("seed", range(3))
def test_the_policy_keeps_enough_traffic_on_a_falling_arm_to_know(seed, low):
    (opened,) = closed_loop(seed, low)
    assert opened.arms == ["arm-0"] and hour_of(opened) > 0.5


@pytest.mark.parametrize("arms", [1, 20])
@pytest.mark.parametrize("start", [8, 32, 80])
def test_an_early_outage_that_ends_leaves_the_expectation_true(start, arms):
    hour, engine = hours(8), engine_for()
    log = draw(1, hour, np.where(during(hour, start, 3), 0, 0.95), pick(1, hour, [1] * arms))
    assert pages(feed(engine, log), after=start + 4) == []
    assert figures_of(engine, "checkout")["expected"].mean() == pytest.approx(0.95, abs=0.01)


def test_the_end_of_a_nightly_dip_is_no_incident():
    hour = hours(24)
    log = draw(1, hour, np.where(during(hour % 24, 3, 3) & (hour < 300), 0.4, 0.95))
    assert pages(told(log), after=48) == []


@pytest.mark.parametrize("successes", [1, 3, 8])
def test_an_arm_that_dies_after_its_first_successes_pages(successes):
    arm = np.where(HOUR < 10, 0, pick(1, HOUR, [1, 1]))
    alive = (arm == 0) | (np.cumsum(arm) <= successes)
    assert pages(told(draw(1, HOUR, np.where(arm, 1, 0.9) * alive, arm)))[0] < 10.5


def test_the_floor_holds_for_many_sparse_arms_together():
    log = draw(1, HOUR, 0.62, pick(1, HOUR, [1] * 1_000))[HOUR < 24]
    assert "under its floor" in told(log, incidents=IncidentRules(floor=0.7))[0].summary


def test_a_resolution_gives_the_true_depth():
    logs = (draw(seed, HOUR, np.where(during(HOUR, 14, 0.2), 0, 0.9)) for seed in range(30))
    depths = [float(re.search(r"from (.*?)%", told(log)[1].summary)[1]) for log in logs]
    assert np.median(depths) < 2 and np.quantile(depths, 0.9) < 10


def test_one_arms_row_of_counts_is_not_taken_for_the_pool():
    hour = np.repeat(hours(10, 60), 4)
    arm = np.arange(len(hour)) % 4
    events = told(draw(1, hour, np.where((arm == 0) & (hour % 24 > 21), 0.6, 0.9), arm, trials=150))
    assert len(pages(events)) <= 6


@pytest.mark.parametrize("day", [3, 5])
def test_a_long_outage_of_all_arms_does_not_excuse_itself(day):
    hour = hours(9)
    mean = np.where(during(hour, 24 * day + 5, 48), 0.5, 0.9)
    events = told(draw(1, hour, mean, pick(1, hour, [1, 1])))
    assert kinds(events).count("opened") == 1 and hour_of(events[-1]) > 24 * day + 53


def test_sinking_under_the_floor_during_an_incident_is_an_update():
    log = draw(1, HOUR, np.select([HOUR < 10, HOUR < 20], [0.95, 0.82], 0.6))
    _, updated = told(log, incidents=IncidentRules(floor=0.7))
    assert "under its floor" in updated.summary and 20 < hour_of(updated) < 21


def test_a_run_of_events_without_times_does_not_move_the_season():
    hour = hours(14)
    log = draw(1, hour, cycle(hour))
    log.time[203_000:203_600] = np.nan
    assert pages(told(log), after=48) == []
