"""Incidents on rewards with awkward shapes: sums, two humps, rare sales and a few odd values."""

import re

import msgspec
import numpy as np
import pytest

from benchmarks.continuous_cases import autoregressive
from tests.support.engine import batch_of, engine_for, figures_of
from tests.support.incidents import incidents

ANY = "[defaults]\ncontinuous = true\n"
SLOWER = ANY + "lower_is_better = true\n"
START, STEP = 1.7e9, 3.6


def run(config, values, trials=1):
    """Return the notices, and what is expected at the end."""
    engine, times = engine_for(config), START + STEP * np.arange(len(values))
    result = engine.process(batch_of("a", values, trials=trials, times=times))
    assert not result.rejects
    return incidents(result.events), figures_of(engine)["expected"][0]


def first_page(config, values):
    """Return its row, and the mean that it says was expected."""
    opened = run(config, values)[0][0]
    expected = float(re.search(r"expected ([\d.]+)", opened.summary).group(1))
    return (opened.at.timestamp() - START) / STEP, expected


def seeds(count):
    return map(np.random.default_rng, range(count))


def latencies(random, size):
    return random.lognormal(6.6, 0.5, size)


def sales(random, size, rate=0.03):
    return (random.random(size) < rate) * random.lognormal(3.5, 1, size)


@pytest.mark.parametrize("config", [ANY, "defaults.range = [0, 1]"])
def test_steady_sums_that_vary_more_than_coins_do_not_page(config):
    for random in seeds(10):
        assert not run(config, 19.99 * random.binomial(1_000, 0.02, 300), 1_000)[0]
        assert not run(config, 10_000 * random.normal(0.8, 0.03, 300), 10_000)[0]


@pytest.mark.parametrize(("rate", "other"), [(0.005, 30_000), (0.02, 30_000), (0.9, 5)])
def test_steady_latency_with_two_humps_is_expected_at_its_mean(rate, other):
    for random in seeds(10):
        values = np.where(random.random(8_000) < rate, other, random.lognormal(6.6, 0.4, 8_000))
        notices, expected = run(SLOWER, values)
        assert not notices and expected == pytest.approx(values.mean(), rel=0.06)


def test_the_calm_before_the_first_cache_miss_is_not_taken_for_a_season():
    for random in seeds(10):
        values = np.where(random.random(24_000) < 0.9, 5, random.lognormal(6.6, 0.4, 24_000))
        assert run(SLOWER, values)[1] == pytest.approx(values.mean(), rel=0.1)


def test_a_daily_cycle_does_not_page_on_its_second_day():
    cycle = 1 + 0.4 * np.sin(np.arange(48_000) * 2 * np.pi / 24_000)
    for random in seeds(5):
        notices, _ = run(ANY, cycle * random.lognormal(6.6, 0.4, 48_000))
        opened = [each.at.timestamp() for each in notices if each.type == "incident.opened"]
        assert max(opened, default=0) < START + 86_400


def test_a_deep_cycle_that_starts_at_its_best_is_learned_on_its_first_day():
    hours = np.arange(48_000) / 1_000
    for random in seeds(5):
        cycle = 1 + 0.6 * np.sin(4 + hours * np.pi / 12)
        notices, _ = run(SLOWER, cycle * random.lognormal(6.6, 0.4, 48_000))
        opened = [each.at.timestamp() for each in notices if each.type == "incident.opened"]
        assert max(opened, default=0) < START + 86_400


def test_the_good_rewards_before_a_steep_rise_do_not_dilute_its_figure():
    told = []
    for steady, random in enumerate(seeds(30), 3_000):
        values = np.repeat([200, 800], [steady, 50]) * random.lognormal(0, 0.2, steady + 50)
        told.append(int(re.search(r" to (\d+)", run(SLOWER, values)[0][0].summary)[1]))
    assert np.percentile(told, 15) > 580


def test_rare_sales_do_not_page_while_they_are_steady():
    for random in seeds(20):
        assert not run(ANY, sales(random, 40_000, 0.005))[0]


@pytest.mark.parametrize("odd", [[], [2_000], [1e6], [-50, -50]])
def test_a_dead_shop_pages_about_as_soon_as_its_purchases_would(odd):
    for random in seeds(10):
        values = np.append(sales(random, 6_000), np.zeros(1_000))
        values[[3_000, 100][: len(odd)]] = odd
        row, expected = first_page(ANY, values)
        assert 6_000 < row < 6_900
        assert expected == pytest.approx(values[:6_000].clip(max=1_000).mean(), rel=0.4)


def test_a_dead_shop_pages_whatever_counts_as_material():
    values = np.append(sales(np.random.default_rng(1), 6_000), np.zeros(1_000))
    assert first_page(ANY + 'incidents.worse_by = "50%"', values)[0] > 6_000


def test_halved_revenue_mostly_pages_within_a_day():
    halved = [np.append(sales(r, 24_000), sales(r, 24_000, 0.015)) for r in seeds(20)]
    assert sum(bool(run(ANY, values)[0]) for values in halved) >= 14


@pytest.mark.parametrize(("odd", "worse"), [(-1_000, 170), (60_000, 150), (1e9, 300)])
def test_two_old_odd_values_hide_no_slowdown(odd, worse):
    values = np.random.default_rng(1).normal(np.repeat([100, worse], [5_000, 200]), 5)
    values[[100, 3_000]] = odd
    row, expected = first_page(SLOWER, values)
    assert 5_000 < row < 5_100 and expected == pytest.approx(100, rel=0.2)


@pytest.mark.parametrize("odd", [50, 50_000])
@pytest.mark.parametrize("rows", [[10, 100], [100, 3_000], [1_000, 2_000, 3_000]])
def test_a_few_wildly_good_values_neither_page_nor_hide_a_fall_nor_its_end(odd, rows):
    means = np.repeat([0.9, 0.75, 0.9], [5_000, 1_000, 2_000])
    values = np.random.default_rng(1).normal(means, 0.05)
    values[rows] = odd
    (opened, resolved), expected = run(ANY, values)
    assert 5_000 < (opened.at.timestamp() - START) / STEP < 5_200
    assert resolved.reason == "recovered" and expected == pytest.approx(0.9, rel=0.02)


def test_a_steady_base_with_a_rare_bonus_does_not_page_and_is_expected_in_full():
    for random in seeds(5):
        values = random.normal(0.9, 0.05, 80_000) + 500 * (random.random(80_000) < 0.001)
        notices, expected = run(ANY, values)
        assert not notices and expected == pytest.approx(values.mean(), rel=0.15)


def test_sales_that_first_pass_for_coins_do_not_page():
    assert not any(run(ANY, sales(random, 1_000) / 100)[0] for random in seeds(10))


def test_profit_pages_as_soon_as_revenue_when_the_sales_end():
    revenue = np.append(sales(np.random.default_rng(0), 12_000), np.zeros(2_000))
    assert 12_000 < first_page(ANY, revenue - 0.3)[0] < first_page(ANY, revenue)[0] + 100


def test_a_slowdown_pages_and_resolves_among_rare_hangs():
    for random in seeds(10):
        values = np.repeat([100, 160, 100], [20_000, 2_000, 3_000]) * random.lognormal(
            0, 0.3, 25_000
        )
        values[random.random(25_000) < 0.0002] = 60_000
        opened, *_, resolved = run(SLOWER, values)[0]
        assert 20_000 < (opened.at.timestamp() - START) / STEP < 21_000
        assert resolved.type == "incident.resolved"


def test_a_few_percent_of_hangs_page_within_about_ten():
    rows = []
    for random in seeds(10):
        values = random.lognormal(7.8, 0.1, 15_000)
        values[10_000:][random.random(5_000) < 0.02] = 60_000
        rows.append(first_page(SLOWER, values)[0])
    assert min(rows) > 10_000 and np.median(rows) < 10_800


@pytest.mark.parametrize(
    ("config", "draw", "factor"),
    [(SLOWER, latencies, 5), (SLOWER, latencies, 1.3), (ANY, sales, 0)],
)
def test_a_few_bad_rows_of_sums_page(config, draw, factor):
    for random in seeds(5):
        sums = draw(random, 305 * 3_000).reshape(305, -1).sum(axis=1)
        sums[[150, *range(300, 305)]] *= factor
        [opened] = run(config, sums, 3_000)[0]
        assert opened.at.timestamp() > START + 300 * STEP


@pytest.mark.parametrize(("config", "factor"), [(ANY, 0.3), (SLOWER, 2.5)])
@pytest.mark.parametrize("rows_an_hour", [1, 12])
def test_the_daily_cycle_of_sums_hides_no_outage(config, factor, rows_an_hour):
    hours = np.arange(12 * 24 * rows_an_hour) / rows_an_hour
    for random in seeds(5):
        began = random.integers(240, 264)
        means = 100 + 30 * np.sin(2 * np.pi * (hours / 24 + random.random()))
        means[(began <= hours) & (hours < began + 6)] *= factor
        sums = means * random.gamma(800, 0.25, len(hours))
        batch = batch_of("a", sums, trials=200, times=START + 3_600 * hours)
        notices = incidents(engine_for(config).process(batch).events)
        opened = [(n.at.timestamp() - START) / 3_600 for n in notices if n.type.endswith("opened")]
        [hour] = [hour for hour in opened if hour > 48]
        assert began <= hour < began + 6


@pytest.mark.parametrize("rule", ["", "incidents.worse_by = 1"])
def test_a_wait_that_is_usually_nothing_pages_and_recovers(rule):
    for random in seeds(5):
        values = np.concatenate([np.zeros(5_000), random.exponential(5, 500), np.zeros(3_000)])
        opened, *_, resolved = run(SLOWER + rule, values)[0]
        assert opened.at.timestamp() < START + 5_100 * STEP
        assert "from an expected 0 to" in opened.summary and "back at 0 from" in resolved.summary


def notices_of(arms, values):
    times = START + STEP * np.arange(len(arms))
    return incidents(engine_for(SLOWER).process(batch_of(list(arms), values, times=times)).events)


def test_a_wait_that_is_usually_nothing_recovers_beside_an_arm_that_always_waits():
    arms, rows = np.array(["a"] * 10 + ["b", "a"] * 7_000), np.arange(14_010)
    waiting = (arms == "a") | (rows // 1_000 == 10)
    for random in seeds(3):
        opened, *_, resolved = notices_of(arms, waiting * random.exponential(5, len(arms)))
        assert opened.arms == ["b"] and resolved.type == "incident.resolved"


@pytest.mark.parametrize("first", ["slow", "quick"])
def test_a_quick_arm_that_doubles_pages_beside_a_far_slower_one(first):
    arms = np.array([first] * 10 + ["slow", "quick"] * 3_000)
    means = np.where(arms == "slow", 5_000, np.where(np.arange(len(arms)) < 5_000, 5, 10))
    [opened] = notices_of(arms, means * np.random.default_rng(1).lognormal(0, 0.2, len(arms)))
    assert opened.arms == ["quick"] and 5_000 < (opened.at.timestamp() - START) / STEP < 5_200


def test_a_quick_arm_that_slows_is_not_told_as_all_arms():
    arms = np.array(["slow", "quick", "quick"] * 2_000)
    means = np.where(np.arange(len(arms)) < 5_000, 0.5, 10)
    for random in seeds(20):
        values = np.where(arms == "slow", 5_000, means) * random.lognormal(0, 0.6, len(arms))
        assert "overall" not in notices_of(arms, np.floor(values))[0].summary


def test_a_large_sale_among_an_arms_first_rewards_does_not_page():
    arms = ["a"] * 100 + ["a", "b"] * 2_000
    for random in seeds(10):
        values = sales(random, len(arms))
        values[:180], values[[10, 40, 103, 111]] = 0, [5, 4, 185, 124]
        times = START + np.arange(len(arms))
        assert not incidents(engine_for(ANY).process(batch_of(arms, values, times=times)).events)


def test_latency_that_wanders_seldom_pages():
    wandering = [100 * np.exp(0.2 * autoregressive(0.98)(random, 50_000)) for random in seeds(10)]
    assert sum(bool(run(SLOWER, values)[0]) for values in wandering) <= 2


def test_no_update_repeats_the_sentence_before_it():
    for random in seeds(10):
        values = np.append(sales(random, 6_000), np.zeros(6_000))
        summaries = [each.summary for each in run(ANY, values)[0]]
        assert summaries and len(set(summaries)) == len(summaries)


@pytest.mark.parametrize(
    ("units", "possible", "impossible"),
    [
        ("bad_above = 1500", "0.5", "50"),
        ("", '"99%"', '"150%"'),
        ("range = [1, 5]", '"70%"', '"80%"'),
        ("range = [0, 120]\nlower_is_better = true", '"900%"', "120"),
    ],
)
def test_a_worse_by_that_cannot_be_reached_is_refused(units, possible, impossible):
    engine_for(f"[defaults]\n{units}\nincidents.worse_by = {possible}")
    with pytest.raises(msgspec.ValidationError, match="could never page"):
        engine_for(f"[defaults]\n{units}\nincidents.worse_by = {impossible}")
