"""Incidents on earnings with rare extremes."""

import numpy as np
import pytest

from tests.support.earnings import DAY, assert_one_incident, orders, rare, seeds, told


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
