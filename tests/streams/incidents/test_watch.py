import re
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from streams.config.incidents import IncidentRules
from tests.support.engine import engine_for
from tests.support.incidents import HOUR, feed, kinds, outage, pages, restarted, told
from tests.support.reward_logs import Log, cycle, draw, during, hours, pick, replay, spans


def test_an_outage_reads_as_one_sentence_and_so_does_its_end():
    arm = np.where(during(HOUR, 14.2, 4), pick(1, HOUR, [3, 97]), pick(1, HOUR, [88, 12]))
    log = draw(1, HOUR, np.where(during(HOUR, 14, 3) & (arm == 0), 0.41, 0.93), arm)
    opened, resolved = told(log)
    assert re.fullmatch(
        r"checkout: arm-0, with 8\d% of the traffic, fell from an expected 9\d\.\d% to \d+\.\d% "
        r"over \d+ trials since about 1[34]:\d\d UTC; about \d+ more failures than expected so "
        r"far\.",
        opened.summary,
    )
    figures = re.fullmatch(
        r"checkout: arm-0 is back at 9\d\.\d% from (.*)%; about (.*) more failures than expected; "
        r"the incident was open for \d hours\.",
        resolved.summary,
    )
    down = log.reward[during(HOUR, 14, 3) & (arm == 0)]
    assert float(figures[1]) == pytest.approx(100 * down.mean(), abs=3)
    assert float(figures[2]) == pytest.approx((0.93 - down).sum(), rel=0.1)
    assert (resolved.incident, resolved.reason) == (opened.incident, "recovered")
    assert opened.arms == resolved.arms == ["arm-0"]
    assert len({opened.id, resolved.id, opened.incident}) == 3


def test_an_error_rate_rises():
    opened, _ = told(outage(0.001, 0.03), lower_is_better=True)
    assert re.search(r"rose from an expected 0\.\d+% to \d+\.\d%", opened.summary)
    assert told(outage(0.03, 0.001, length=np.inf), lower_is_better=True) == []


def test_continuous_rewards_are_told_in_their_own_units():
    latency = np.random.default_rng(1).gamma(20, np.where(during(HOUR, 14, 2), 45, 10))
    opened, _ = told(replace(outage(), reward=latency), range=(0, 2_000), lower_is_better=True)
    assert re.search(r"rose from an expected (19|20)\d(\.\d)? to [89]\d\d", opened.summary)
    assert "%" not in opened.summary
    assert re.search(r"in sum about [\d,]+ more than expected", opened.summary)


def test_rows_of_counts_learn_a_cycle_and_show_an_outage_at_once():
    hour = hours(14, rate=1)
    found = spans(replay(draw(1, hour, np.where(hour == 200, 0.4, cycle(hour)), trials=1_000)))
    assert found[found[:, 0] >= 48, 0].tolist() == [200]


@pytest.mark.parametrize("seconds_an_hour", [0.0, 1.0, 3_600 * 400.0, np.nan])
def test_the_pace_of_a_stream_does_not_matter(seconds_an_hour):
    log = replace(outage(), time=1e9 + HOUR * seconds_an_hour)
    assert [event.type for event in told(log)] == ["incident.opened", "incident.resolved"]


def test_without_timestamps_cycles_are_learned_and_second_outages_found():
    hour = hours(10)
    down = during(hour, 100, 12) | during(hour, 170, 12)
    log = draw(1, hour, np.where(down, 0.4, cycle(hour))).untimed()
    engine = engine_for()
    feed(engine, log[hour < 72])
    events = feed(engine, log[hour >= 72])
    assert [event.type for event in events] == ["incident.opened", "incident.resolved"] * 2
    assert {event.at for event in events} == {None}
    assert "UTC" not in events[0].summary


@pytest.mark.parametrize("row", [0, 1, 5_000, 15_000])
@pytest.mark.parametrize("wild", [0.0, 4e9, np.nan])
def test_one_wild_timestamp_changes_nothing(row, wild):
    log = outage()
    expected = spans(replay(log))
    log.time[row] = wild
    assert spans(replay(log)) == pytest.approx(expected, abs=0.01)


def test_the_clock_comes_back_from_a_run_of_wild_timestamps():
    log = outage()
    expected = spans(replay(log))
    log.time[5_000:5_010] = 4e9
    assert spans(replay(log)) == pytest.approx(expected, abs=0.01)


def test_a_mild_fall_is_accepted_and_the_next_one_still_pages():
    hour = hours(10, 300)
    log = draw(1, hour, np.select([hour < 48, hour < 200], [0.95, 0.86], 0.5))
    _, accepted, again = told(log)
    assert accepted.reason == "accepted"
    assert "now counts as usual" in accepted.summary
    assert spans([again])[0, 0] == pytest.approx(200, abs=0.5)


def test_an_arm_that_stays_broken_does_not_hide_the_outage_of_another():
    hour = hours(6)
    arm = pick(1, hour, [1, 1, 1])
    down = np.where(arm == 0, hour > 24, (arm == 1) & during(hour, 100, 2))
    engine = engine_for()
    events = feed(engine, draw(1, hour, np.where(down, 0.3, 0.95), arm))
    assert [event.arms for event in events] == [["arm-0"], ["arm-1"], ["arm-1"]]
    assert [each.id for each in engine.watch.open_incidents(0)] == [events[0].incident]


def test_outages_that_keep_coming_all_page():
    hour = hours(21)
    down = (hour > 60) & (hour % 72 < 1)
    found = spans(replay(draw(1, hour, np.where(down, 0.4, cycle(hour)))))
    assert found[found[:, 0] > 48, 0] == pytest.approx(np.arange(72, 500, 72), abs=0.3)


@pytest.mark.parametrize("days", [1, 4, 30])
def test_a_slide_pages_at_any_pace(days):
    hour = hours(days + 2, 500)
    assert told(draw(1, hour, np.interp(hour, [0, 24 * days], [0.95, 0.8])))


@pytest.mark.parametrize(("period", "down"), [(1, 0.3), (0.2, 0.07), (0.42, 0.08), (3, 2)])
def test_a_flapping_arm_is_one_incident(period, down):
    log = draw(1, HOUR, np.where((HOUR > 6) & (HOUR % period < down), 0.3, 0.95))
    assert kinds(told(log))[:2] in (["opened"], ["opened", "resolved"])
    assert len(pages(told(log))) == 1


def test_sparse_arms_fail_together_and_recover():
    hour = hours(6)
    opened, resolved = told(outage(0.004, 0.0, 40, 24, [1] * 80, range(80), hour))
    assert opened.summary.startswith(
        "checkout: the overall mean of 80 arms fell from an expected 0."
    )
    assert len(opened.arms) == 80
    assert resolved.reason == "recovered"


@pytest.mark.parametrize("length", [30, 1e9])
def test_events_stay_small_with_thousands_of_arms(length):
    hour = hours(25)
    log = outage(0.95, 0.0, 480, length, [1] * 3_000, range(3_000), hour)
    log = replace(log, names=[("checkout", f"{arm:é>200}") for _, arm in log.names])
    events = told(log)
    assert [event.type for event in events].count("incident.opened") == 1
    assert all(len(msgspec.json.encode(e)) < 20_000 and len(e.summary) < 500 for e in events)


def test_the_sizes_are_settings():
    log = outage(0.9, 0.8, length=5)
    assert len(told(log)) == 2
    assert told(log, incidents=IncidentRules(drop=0.2)) == []
    assert len(told(log, incidents=IncidentRules(drop=0.2, failure_factor=1.5))) == 2
    assert told(outage(), incidents=IncidentRules(enabled=False)) == []


@pytest.mark.parametrize(
    "config", ["defaults.retired = ['arm-0']", "defaults.incidents.enabled = false"]
)
def test_an_arm_that_is_no_longer_watched_leaves_its_incident(config):
    log, engine = outage(length=np.inf, shares=[1, 1]), engine_for()
    (opened,) = feed(engine, log[HOUR < 20])
    engine, (resolved,) = restarted(engine, config)
    assert feed(engine, log[HOUR >= 20]) == []
    assert (resolved.incident, resolved.reason) == (opened.incident, "accepted")
    assert "no longer watched" in resolved.summary


@pytest.mark.parametrize(
    "log",
    [
        outage(length=np.inf, shares=[1, 1])[HOUR < 20],
        outage(length=4)[HOUR < 19],
        outage(0.01, 0.0, length=np.inf, shares=[1] * 80, failing=range(80)),
    ],
    ids=["fallen", "awaiting a relapse", "pooled"],
)
def test_expiry_resolves_and_leaves_clean_slots(log):
    engine = engine_for("defaults.expire_after_seconds = 10")
    (opened,) = feed(engine, log)
    (resolved,) = engine.expire(now=60.0)
    assert (resolved.incident, resolved.reason) == (opened.incident, "accepted")
    assert engine.watch.open_experiments() == []
    assert feed(engine, outage()) == told(outage())


def test_shares_follow_recent_traffic():
    engine = engine_for()
    arm = np.where(HOUR < 47, pick(1, HOUR, [1, 1]), pick(1, HOUR, [9, 1]))
    feed(engine, draw(1, HOUR, 0.9, arm))
    slots = np.array([engine.catalog.members[0][name] for name in ("arm-0", "arm-1")])
    assert engine.watch.outlooks(0, slots)["share"] == pytest.approx([0.9, 0.1], abs=0.05)


def test_batches_restarts_and_other_experiments_change_nothing():
    hour = hours(8, 200)
    late = np.minimum(pick(1, hour, [4, 3, 2, 1]), hour // 10).astype(int)
    cyclic = draw(1, hour, np.where(during(hour, 100, 5), 0.2, cycle(hour)), late)
    logs = [
        cyclic[~(during(hour, 150, 20) & (late == 0))],
        outage(0.02, 0.0, 80, 30, [1] * 40, range(40), hour),
        outage(0.95, 0.84, 30, np.inf, hour=hour),
    ]
    logs = [replace(g, names=[(f"e{e}", arm) for _, arm in g.names]) for e, g in enumerate(logs)]
    offsets = np.cumsum([0, *(len(log.names) for log in logs)])
    columns = [(g.arm + offsets[e], g.trials, g.reward, g.time) for e, g in enumerate(logs)]
    mixed = Log(
        [name for log in logs for name in log.names],
        *map(np.concatenate, zip(*columns, strict=True)),
    )
    order = np.argsort(mixed.time, kind="stable")
    edges = np.sort(np.random.default_rng(1).integers(3, len(order), 150))

    events, records = [], {}
    for rows in np.split(order, [1, 2, *edges]):
        engine = engine_for()
        if records:
            engine.restore(records)
            engine.configure()
        events += feed(engine, mixed[rows], size=97)
        records = {k: v for k, v in (records | engine.pending().records).items() if v is not None}

    assert sorted(events, key=lambda event: event.experiment) == [e for g in logs for e in told(g)]
    summaries = " ".join(event.summary for event in events)
    assert all(kind in summaries for kind in ("fell", "silent", "overall", "counts as usual"))
