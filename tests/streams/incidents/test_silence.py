import re
import time
from dataclasses import replace

import numpy as np
import pytest

from streams.config.incidents import IncidentRules
from streams.engine.view import EngineView
from tests.support.engine import engine_for
from tests.support.incidents import HOUR, feed, hour_of, kinds, pages, restarted, told
from tests.support.reward_logs import START, draw, during, hours, pick, replay, spans
from tests.support.served import Served, rewards
from tests.support.servers import wait_for

BUSY = hours(1 / 12, 72_000)  # two hours at 20 a second


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("silent", [0, 2])
def test_a_silent_arm_is_reported_until_it_is_back(silent, timed):
    arm = pick(1, HOUR, [1, 1, 1])
    log = draw(1, HOUR, 0.95 - 0.1 * arm, arm)[~(during(HOUR, 14, 5) & (arm == silent))]
    opened, resolved = told(log if timed else log.untimed())
    assert opened.arms == [f"arm-{silent}"]
    assert re.search(r"silent (since about 1[34]:\d\d UTC|for [\d,]+ events) while", opened.summary)
    assert resolved.reason == "recovered"
    assert told(log, incidents=IncidentRules(silence=False)) == []


def test_nights_off_become_a_habit():
    hour = hours(14, 300)
    log = draw(1, hour, 0.9, pick(1, hour, [1, 1, 1]))
    assert len(spans(replay(log[(log.arm > 0) | (hour % 24 < 16)]))) == 2


def test_a_small_arm_that_never_returns_is_taken_as_withdrawn():
    hour = hours(6)
    log = draw(1, hour, 0.9, pick(1, hour, [5, 50, 45]))
    _, resolved = told(log[(log.arm > 0) | (hour < 40)])
    assert resolved.reason == "accepted"
    assert "withdrawn" in resolved.summary


def test_no_silence_when_a_successor_takes_over():
    log = draw(1, HOUR, 0.9, pick(1, HOUR, [8, 1, 1]))
    assert told(draw(1, HOUR, 0.9, np.where((log.arm == 0) & (HOUR > 20), 3, log.arm))) == []


@pytest.mark.parametrize(("swing", "incidents"), [(0.0, 1), (0.2, 0)])
def test_a_share_that_swings_without_gaps_is_no_fixed_split(swing, incidents):
    share = (0.6 + swing * np.sign(np.sin(2 * np.pi * HOUR))) * (HOUR < 20)
    arm = 1 * (np.random.default_rng(2).random(len(HOUR)) >= share)
    assert len(pages(told(draw(1, HOUR, 0.9, arm)))) == incidents


def test_a_fixed_split_may_be_changed_and_joined():
    arm = np.where(HOUR < 5, pick(1, HOUR, [9, 1]), pick(1, HOUR, [1, 1, 1]))
    for silent in (1, 2):
        moved = np.where((HOUR > 30) & (arm == silent), 0, arm)
        (opened,) = told(draw(1, HOUR, 0.9, moved))
        assert opened.arms == [f"arm-{silent}"] and 30 < hour_of(opened) < 31


def steered(seed, means, hangs_at=np.inf):
    engine = engine_for("experiments.checkout.arms = ['arm-0', 'arm-1', 'arm-2']")
    engine.configure()
    events, view = [], EngineView(engine)
    for step, hour in enumerate(hours(1.5).reshape(-1, 200)):
        weights = view.allocation("checkout").weights
        arm = pick(1_000 * seed + step, hour, [weights[name] for name in sorted(weights)])
        log = draw(1_000 * seed + step, hour, np.array(means(hour[0]))[arm], arm)
        events += feed(engine, log[(arm > 0) | (hour < hangs_at)])
    return events


@pytest.mark.parametrize("seed", range(3))
def test_a_policy_that_leaves_an_arm_is_no_incident(seed):
    assert steered(seed, lambda hour: [0.9, 0.9, 0.89]) == []
    assert steered(seed, lambda hour: [0.8, 0.7 if hour < 15 else 0.95, 0.6]) == []


def test_a_hung_leader_is_reported_though_the_policy_sends_the_others_little():
    opened, *updates = steered(1, lambda hour: [0.95, 0.9, 0.85], hangs_at=8)
    assert opened.arms[0] == "arm-0" and hour_of(opened) < 10
    assert set(kinds(updates)) <= {"updated"}


@pytest.mark.parametrize("late", [10, 30])
@pytest.mark.parametrize("moved", [False, True], ids=["its calls hang", "the others get them"])
@pytest.mark.parametrize("seed", range(3))
def test_a_straggler_does_not_hide_a_silence(seed, moved, late):
    arm = pick(seed, BUSY, [1, 1, 1])
    arm = np.where((BUSY > 1) & moved, pick(seed, BUSY, [0, 1, 1]), arm)
    kept = (arm > 0) | (BUSY < 1)
    straggler = np.searchsorted(BUSY, 1 + late / 3_600)
    arm[straggler], kept[straggler] = 0, True
    (opened,) = told(draw(seed, BUSY, 0.9, arm)[kept])
    assert opened.arms == ["arm-0"]
    assert 1 < hour_of(opened) < 1 + 3 / 60


def test_times_from_the_future_do_not_delay_a_silence():
    log = draw(1, BUSY, 0.9, pick(1, BUSY, [90, 5, 5]))
    log.time[50_000:50_002] += 9 * 3_600
    (opened,) = told(log[(log.arm > 0) | (BUSY < 1)])
    assert 1 < hour_of(opened) < 1 + 3 / 60
    assert re.search("since about (00:59|01:00) UTC", opened.summary)


@pytest.mark.parametrize("ahead", [0, 1, 2])
def test_a_producer_whose_clock_is_ahead_silences_nobody(ahead):
    log = draw(1, BUSY, 0.9, pick(1, BUSY, [6, 3, 1]))
    log = replace(log, time=log.time + 45 * (log.arm == ahead))
    assert told(log) == told(log[np.argsort(log.time, kind="stable")]) == []


def test_a_listed_arm_without_events_is_reported_until_it_has_some():
    engine = engine_for("experiments.checkout.arms = ['arm-0', 'arm-1', 'arm-2']")
    arm = np.where(HOUR < 20, pick(1, HOUR, [1, 1]), pick(1, HOUR, [1, 1, 1]))
    opened, resolved = feed(engine, draw(1, HOUR, 0.9, arm))
    assert opened.arms == ["arm-2"] and hour_of(opened) < 20
    assert "is listed, but has had none of the last 10,0" in opened.summary
    assert resolved.reason == "recovered"


@pytest.mark.parametrize(("eligible", "incidents"), [("bc", 0), ("abc", 1), ("", 1)])
def test_an_arm_that_callers_leave_out_is_not_missed(tmp_path, eligible, incidents):
    def traffic(arms, start):
        return [rewards(arms[i % len(arms)], [1], start=start + i)[0] for i in range(3_600)]

    with Served(tmp_path) as served:
        served.start_shard()
        served.feed(traffic("abc", START))
        for _ in range(30):
            served.decide("default", *eligible)
        served.feed(traffic("bc", START + 3_600))
        served.decide("default")
        served.feed(traffic("abc", START + 7_200))
        assert served.experiment()["incidents"] == incidents


def test_an_experiment_that_stops_is_an_incident_and_hides_no_later_stop():
    hour = hours(9, 360)
    log = draw(1, hour, 0.9, pick(1, hour, [1, 1]))
    events = told(log[~during(hour, 96, 6) & ~during(hour, 140, 6)])
    assert kinds(events) == ["opened", "resolved"] * 2
    assert pages(events) == pytest.approx([96.85, 140.85], abs=0.1)
    assert "no rewards have come since about 23:59 UTC" in events[0].summary
    assert sorted(events[0].arms) == ["arm-0", "arm-1"]


def test_rows_without_trials_show_a_stop_while_it_lasts():
    hour = hours(3, 12)
    log = draw(1, hour, 0.9, trials=100)
    log.trials[hour >= 66], log.reward[hour >= 66] = 0, 0
    engine = engine_for("defaults.policy = 'sw-klucb'")
    (opened,) = feed(engine, log)
    assert 66 < hour_of(opened) < 66.7
    assert EngineView(engine).detail("checkout").figures(np.arange(1))["count"] == 66 * 1_200


@pytest.mark.parametrize(
    ("idle", "first"),
    [
        (lambda hour: hour % 24 >= 16, 1),
        (lambda hour: hour % 168 >= 120, 1),
        (lambda hour: (hour + (hour > 250)) % 24 >= 16, 1),
        (lambda hour: hour % 0.5 > 0.05, 0),
    ],
    ids=["nights", "weekends", "nights through a change of the clocks", "half-hourly batches"],
)
def test_habitual_gaps_page_only_the_first_time(idle, first):
    hour = hours(22)
    assert len(pages(told(draw(1, hour, 0.9)[~idle(hour)]))) == first


def test_a_stop_is_seen_by_the_clock_only_while_rearm_listens():
    engine, end = engine_for(), START + 7_200
    feed(engine, draw(1, BUSY, 0.9), now=end)
    assert engine.pass_time(end + 200, listening_since=0).events == []
    assert engine.pass_time(end + 3_000, listening_since=end + 2_900).events == []
    assert restarted(engine)[0].pass_time(end + 30 * 86_400, listening_since=0).events == []
    (opened,) = engine.pass_time(end + 300, listening_since=0).events
    assert hour_of(opened) == pytest.approx(2 + 285 / 3_600, abs=0.001)
    assert engine.pass_time(end + 3_000, listening_since=0).events == []

    ended, _ = restarted(engine)
    (resolved,) = ended.pass_time(end + 4 * 86_400, listening_since=0).events
    assert (resolved.incident, resolved.reason) == (opened.incident, "accepted")
    (resolved,) = feed(engine, draw(2, BUSY + 3, 0.9), now=end + 3_600)
    assert (resolved.incident, resolved.reason) == (opened.incident, "recovered")


def test_the_daemon_pages_for_a_stop(tmp_path):
    with Served(tmp_path, "defaults.incidents.silence_seconds = 0.1") as served:
        shard = served.start_shard(caught_up=False)
        served.feed(rewards("a", [1] * 20_000, start=time.time() - 20, step=0.001))
        time.sleep(1.5)
        assert served.experiment()["open_incidents"] == []
        shard.source.status.caught_up = True
        (incident,) = wait_for(lambda: served.experiment()["open_incidents"], "the incident")
        assert "no rewards have come" in incident["summary"]


@pytest.mark.parametrize("then", ["dies", "hangs"])
def test_another_kind_of_trouble_on_the_same_arm_is_an_update(then):
    arm = pick(1, HOUR, [1, 1, 1])
    silent = during(HOUR, 14, 5) if then == "dies" else HOUR > 20
    low = np.where(HOUR > 20, 0, 0.9) if then == "dies" else np.where(HOUR > 14, 0.7, 0.9)
    events = told(draw(1, HOUR, np.where(arm == 0, low, 0.9), arm)[~(silent & (arm == 0))])
    assert kinds(events) == ["opened", "updated"] and 20 < hour_of(events[1]) < 21.5


def test_a_run_of_times_from_the_future_leaves_nothing_stuck():
    hour = hours(10)
    log = draw(1, hour, 0.9)
    log.time[100_000:100_025] += 30 * 86_400
    events = told(log[~during(hour, 200, 6)])
    assert kinds(events[-2:]) == ["opened", "resolved"] and 200 < hour_of(events[-2]) < 201
    assert kinds(events).count("opened") == kinds(events).count("resolved")


def test_an_arm_is_not_missed_for_the_time_that_it_was_retired():
    log, engine = draw(1, HOUR, 0.9, pick(1, HOUR, [1, 1, 1])), engine_for()
    log = log[(log.arm > 0) | ~during(HOUR, 10, 10.1)]
    hour = (log.time - START) / 3_600
    events = feed(engine, log[hour < 10])
    for config, rows in (("defaults.retired = ['arm-0']", during(hour, 10, 10)), ("", hour >= 20)):
        engine, raised = restarted(engine, config)
        events += raised + feed(engine, log[rows])
    assert events == []


@pytest.mark.parametrize("zeros", [False, True])
def test_office_hours_in_rows_of_counts_page_only_at_first(zeros):
    hour = hours(30, 12)
    local = hour + (hour > 400)
    closed = ~during(local % 24, 9, 8) | (local % 168 >= 120)
    log = draw(1, hour, 0.9, trials=1_000)
    log.trials[closed], log.reward[closed] = 0, 0
    assert pages(told(log if zeros else log[~closed]), after=168) == []


def test_a_hang_shows_within_a_few_rows_of_counts():
    hour = np.repeat(hours(2, 12), 3)
    log = draw(1, hour, 0.9, np.arange(len(hour)) % 3, trials=1_000)
    (opened,) = told(log[(log.arm > 0) | (hour < 30)])
    assert 30 < hour_of(opened) < 30.6


def test_a_hang_shows_among_fifty_arms():
    hour = hours(2, 10_000)
    log = draw(1, hour, 0.9, pick(1, hour, [1] * 50))
    (opened,) = told(log[(log.arm != log.arm[0]) | (hour < 30)])
    assert 30 < hour_of(opened) < 34
