import numpy as np
import pytest

from streams.engine.past import PastView, Span
from streams.trends.rings import CHANGES, TOTAL, TRIALS
from tests.streams.state.test_snapshot import Saved
from tests.support.engine import batch_of, cut, engine_for

START, HOUR, DAY = 1_700_006_400.0, 3_600, 86_400  # a midnight


def chart(engine, name="e", arms=(), most=8, **span):
    return PastView(engine).chart(name, Span(**span), arms, most)


def recorded(engine, name="e"):
    return set(chart(engine, name, most=1_000).arms)


def long_stream(days, size=40_000):
    """Traffic grows denser toward the end, so that every ring has plenty."""
    random = np.random.default_rng(1)
    times = START + days * DAY - np.sort(days * DAY * random.random(size) ** 4)[::-1] - 0.5
    return random.choice(["a", "b", "c"], size), random.random(size) < 0.8, times


@pytest.mark.parametrize(
    ("seconds", "step"), [(HOUR, 10), (DAY, 120), (28 * DAY, HOUR), (185 * DAY, 6 * HOUR)]
)
def test_each_ring_has_the_sums_of_a_plain_histogram_through_restarts(seconds, step):
    arms, rewards, times = long_stream(250)
    saved = Saved()
    for piece in cut(batch_of(arms, rewards, times=times), [7, 9_000, 31_000]):
        saved.process(piece)
        saved = Saved("", saved.records)
    end = START + 250 * DAY
    found = chart(saved.engine, start=end - seconds, end=end, step=1)
    assert found.window.step == step
    edges = np.arange(end - seconds, end + 1, step)
    for sums, arm in zip(found.window.sums, [None, *found.arms], strict=True):
        own = arms == arm if arm else slice(None)
        assert sums[:, TRIALS].tolist() == np.histogram(times[own], edges)[0].tolist()
        assert sums[:, TOTAL].tolist() == np.histogram(times[own][rewards[own]], edges)[0].tolist()


def test_wild_times_wipe_out_nothing():
    arms, rewards, times = long_stream(200, 10_000)
    engine = engine_for()
    engine.process(batch_of(arms, rewards, times=times))
    span = {"start": START + 20 * DAY, "end": START + 199 * DAY}
    before = chart(engine, **span).window.sums[:, :, :2]
    for days in [*range(-400, 0, 3), *range(215, 600, 3)]:
        engine.process(batch_of("a", [1, 1], times=[START + days * DAY, times[-1]]))
    engine.finish()
    assert chart(engine, **span).window.sums[:, :, :2].tolist() == before.tolist()
    assert chart(engine).last == pytest.approx(times[-1], abs=1)


def test_events_without_times_count_when_they_come():
    engine = engine_for()
    engine.process(batch_of("a", [1] * 300), START)
    engine.process(batch_of("a", [0] * 100), START + 25)
    sums = chart(engine, step=10).window.sums[1]
    assert sums[:, TRIALS].tolist() == [300, 0, 100]
    assert sums[:, CHANGES].tolist() == [0, 0, 1]


def test_a_flood_of_arms_leaves_room_for_others_for_the_busy_and_for_incidents():
    engine = engine_for("limits.history_series = 20")
    engine.process(batch_of(np.arange(500), np.ones(500), times=START))
    assert recorded(engine) == {"0", "1", "2", "3"}
    engine.process(batch_of("a", np.ones(30), experiments=np.arange(30), times=START))
    assert [n for n in range(30) if recorded(engine, str(n))] == [0, 1, 2, 3, 4]
    engine.process(batch_of("400", np.ones(1_100), times=START))
    assert "400" in recorded(engine)
    for name in map(str, range(10, 20)):
        outage = [1] * 500 + [0] * 50
        assert engine.process(batch_of("a", outage, experiments=name, times=START)).events
        engine.process(batch_of("a", [0], experiments=name, times=START))
        assert recorded(engine, name) == {"a"}
    assert len(engine.trends.heads) == 20
    assert recorded(engine) == {"0", "1", "2", "3", "400"}


def test_a_busy_arm_takes_the_series_of_one_that_has_long_been_silent():
    engine = engine_for("limits.history_series = 10\ndefaults.incidents.enabled = false")
    for number in range(12):
        times = START + number * DAY + np.linspace(0, DAY, 1_200, endpoint=False)
        engine.process(batch_of(str(number), np.ones(1_200), times=times))
    assert recorded(engine) == set(map(str, range(4, 12)))


def test_a_freed_series_starts_empty_also_after_a_restart():
    config = "defaults.expire_after_seconds = 10"
    saved = Saved(config)
    saved.process(batch_of("old", [1] * 99, times=START + np.arange(99)), now=0.0)
    saved.engine.expire(now=60.0)
    saved.save()
    saved = Saved(config, saved.records)
    saved.process(batch_of("new", [1], times=START + 50), now=60.0)
    assert chart(saved.engine, start=START).window.sums[:, :, TRIALS].sum(axis=1).tolist() == [1, 1]


def test_a_checkpoint_writes_only_the_chunks_that_moved():
    arms, rewards, times = long_stream(200)
    saved = Saved()
    saved.process(batch_of(arms, rewards, times=times))

    def size(records):
        return sum(len(v or b"") for key, v in records.items() if key.startswith("trends."))

    whole = size(saved.records)
    saved.process(batch_of(["a", "b", "c"], [1, 1, 1], times=times[-1] + 20))
    assert 0 < size(saved.written) < whole / 10
