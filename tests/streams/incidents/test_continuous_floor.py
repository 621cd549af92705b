"""A floor under continuous rewards, from an arm's first reward on."""

import numpy as np
import pytest

from tests.support.earnings import (
    ANY,
    DAY,
    assert_one_incident,
    notices,
    orders,
    rare,
    row_of,
    seeds,
    told,
)


def with_floor(floor):
    return ANY + f"incidents.floor = {floor}"


@pytest.mark.parametrize(("cost", "floor"), [(0, 0.8), (0.3, 0.5), (0.3, 0)])
def test_a_floor_waits_for_rare_sales_but_not_for_ever(cost, floor):
    config = with_floor(floor)
    for random in seeds():
        values = rare(random, 20, 0.03, 1.2 * orders(random, 20)) - cost
        assert not told(values[:DAY], config)
        values[:2_000] = -cost
        assert_one_incident(values, 1_000, 1_000, config)


def test_an_arm_may_wait_for_its_first_sale_while_others_sell():
    for random in seeds(20):
        values = rare(random, 1, 0.1, orders(random, 1)) - 1
        assert not told(values, with_floor(2.8), random.choice(list("abcd"), DAY))


@pytest.mark.parametrize(("rate", "days"), [(0.004, 0.5), (0.015, 1), (0.03, 3)])
def test_too_few_sales_page_once_and_do_not_recover(rate, days):
    for random in seeds():
        (opened,) = notices(rare(random, 10, rate, orders(random, 10)), with_floor(2.5))
        assert row_of(opened) < days * DAY


def test_a_deep_loss_pages_though_the_floor_is_near_zero():
    for random in seeds():
        ((row, _),) = told(random.normal(-5, 3, DAY), with_floor(0.1))
        assert row < 1_200


def test_a_sale_under_one_does_not_end_the_wait_for_larger_ones():
    for random in seeds(20):
        assert not told(random.choice([0, 0.99, 100], DAY, p=[0.96, 0.02, 0.02]), with_floor(0.8))


def test_scores_that_pass_for_coins_page_when_the_wait_is_over():
    for random in seeds():
        ((row, _),) = told(random.beta(0.2, 0.8, DAY), with_floor(0.8))
        assert row < 1_200


@pytest.mark.parametrize("arms", ["a", "abc"])
def test_a_start_under_the_floor_is_not_learned_as_a_cycle(arms):
    for random in seeds():
        names = random.choice(list(arms), 4 * DAY)
        bad = (names == "a") & (np.arange(4 * DAY) < DAY / 2)
        values = np.where(bad, 0.1 if len(arms) > 1 else 0.5, 1) * orders(random, 4)
        rows = told(values, with_floor(45), names)
        assert [kind for _, kind in rows] == ["opened", "resolved"]


def test_the_floor_is_quoted_as_it_was_set():
    config = "[defaults]\nrange = [-1, 1]\nincidents.floor = 0"
    for random in seeds():
        assert "its floor of 0" in notices(random.uniform(-1, -0.2, 2_000), config)[0].summary


@pytest.mark.parametrize("hours", [60, 180])
def test_a_short_rebound_over_the_floor_does_not_delay_the_real_recovery(hours):
    hour = np.arange((hours + 12) * DAY // 24) * 24 / DAY
    mean = np.select([hour < 12, hour < 13, hour < hours], [5, 50, 33], 50)
    for random in seeds():
        rows = told(random.gamma(2, mean / 2), with_floor(40))
        assert [kind for _, kind in rows] == ["opened", "resolved"]
        assert rows[-1][0] > hours * DAY / 24
