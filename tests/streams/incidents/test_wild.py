"""Incidents on earnings with rare extremes, over days of 7,200 rewards."""

import numpy as np
import pytest

from tests.support.engine import batch_of, engine_for
from tests.support.incidents import incidents

ANY = "[defaults]\ncontinuous = true\n"
START, STEP, DAY = 1.7e9, 12.0, 7_200


def told(values, config=ANY, arms="a"):
    """Return the row and the type of each opening and resolution."""
    batch = batch_of(arms, values, times=START + STEP * np.arange(len(values)))
    notices = incidents(engine_for(config).process(batch).events)
    rows = [((n.at.timestamp() - START) / STEP, n.type.partition(".")[2]) for n in notices]
    return [(row, kind) for row, kind in rows if kind != "updated"]


def assert_one_incident(values, after, within, config=ANY):
    (row, opened), (_, resolved) = told(values, config)
    assert (opened, resolved) == ("opened", "resolved") and after <= row < after + within


def seeds(count=5):
    return map(np.random.default_rng, range(count))


def rare(random, days, rate, size):
    return size * (random.random(days * DAY) < rate)


def orders(random, days):
    return random.lognormal(3.7, 0.7, days * DAY)


@pytest.mark.parametrize(("count", "stray", "left"), [(10, 99_999, 0.7), (2, -99_999, 0.4)])
def test_stray_orders_hide_no_fall(count, stray, left):
    for random in seeds():
        values = orders(random, 10)
        values[np.linspace(DAY, 5 * DAY, count, dtype=int) + 7] = stray
        values[6 * DAY : 7 * DAY] *= left
        assert_one_incident(values, 6 * DAY, DAY / 2)


@pytest.mark.parametrize("spread", [0, 0.3])
def test_a_steady_plan_with_a_rare_bonus_pages_only_when_it_earns_nothing(spread):
    for random in seeds():
        values = random.lognormal(0, spread, 26 * DAY) + rare(random, 26, 0.002, 500)
        values[20 * DAY : 20 * DAY + 600] = 0
        assert_one_incident(values, 20 * DAY, 100)


def test_an_arm_with_a_rare_bonus_is_no_cycle_for_its_neighbour():
    arms = np.tile(["a", "b"], 5 * DAY)
    for random in seeds():
        values = np.where(arms == "a", 1 + rare(random, 10, 0.003, 300), orders(random, 10))
        assert not told(values, arms=arms)


def test_a_recovery_may_come_as_rare_sales():
    for random in seeds():
        values = random.normal(np.repeat([0.9, 0.3], [DAY, 3 * DAY]), 0.05)
        values[2 * DAY :] += rare(random, 2, 0.05, 50)
        assert_one_incident(values, DAY, 100)


def test_a_daily_cycle_is_learned_among_large_refunds():
    cycle = 1 + 0.3 * np.sin(np.arange(20 * DAY) * 2 * np.pi / DAY)
    for random in seeds(3):
        values = cycle * random.normal(20, 2, 20 * DAY)
        values[[100, 200]] = -10_000
        assert all(row < 4 * DAY for row, _ in told(values))


@pytest.mark.parametrize(("cost", "floor"), [(0, 0.8), (0.3, 0.5), (0.3, 0)])
def test_a_floor_waits_for_rare_sales_but_not_for_ever(cost, floor):
    config = ANY + f"incidents.floor = {floor}"
    for random in seeds():
        values = rare(random, 20, 0.03, 1.2 * orders(random, 20)) - cost
        assert not told(values[:DAY], config)
        values[:2_000] = -cost
        assert_one_incident(values, 1_000, 1_000, config)
