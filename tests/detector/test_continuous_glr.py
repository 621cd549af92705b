import doctest
import pickle

import numpy as np
import pytest
from river import base

from benchmarks.continuous_cases import (
    CORRELATED,
    HANG,
    STEADY,
    autoregressive,
    mixed,
    normal,
    shifts,
)
from detector import BernoulliGLR, ContinuousGLR, continuous, continuous_glr, walk
from detector.bank import ContinuousBank
from tests.support import naive_continuous as naive


def changes(*parts, **options):
    return ContinuousGLR(**options).update_many(np.concatenate(parts))


def walked(values, trials):
    """Return the plain walk's best split of a rise, as trials before it and the statistic."""
    bank = ContinuousBank()
    state = bank.states[0]
    continuous.clear(state)
    continuous.tune(state, 0.0, False)  # so that it never alarms
    for value, count in zip(values, trials, strict=True):
        assert not continuous.step(state, bank.hull, 0, count, count * value, 0.0)
    plain = state["walks"][continuous.PLAIN]
    depth, statistic, _ = walk.best_split(plain, bank.hull, 0, walk.UP, 0.5, True, 0.0)
    return bank.hull[depth, 0, walk.UP]["trials"], statistic


@pytest.mark.parametrize("sums", [False, True])
@pytest.mark.parametrize("shape", ["normal", "lognormal (0, 1)", "stars", "autoregressive, 0.5"])
def test_the_statistic_equals_its_definition(shape, sums):
    random = np.random.default_rng(1)
    values = (STEADY | CORRELATED)[shape](random, 150).astype(float)
    values[100:] += 1.5 * values.std()
    trials = random.integers(1, 9, 150).astype(float) if sums else np.ones(150)
    before, found = walked(values, trials)
    values, trials = naive.tamed(values), trials[2:]
    split = int(np.searchsorted(trials.cumsum(), before)) + 1
    assert found == pytest.approx(naive.statistic(values, trials, split), rel=1e-8)
    # The hull has all but the best of every split.
    assert found > 0.9 * max(naive.statistic(values, trials, each) for each in range(60, 140))


def test_on_two_values_the_statistic_is_that_of_the_bernoulli_test():
    coins = np.array([0, 1, 1] * 300 + [1] * 60, float)
    [exact] = BernoulliGLR().update_many(coins[2:])
    _, found = walked(7 + 3 * coins[: exact.detected_index + 2], np.ones(exact.detected_index + 2))
    assert found == pytest.approx(exact.statistic, rel=0.5)  # the reach of the first rows is wider
    assert found <= exact.statistic


@pytest.mark.parametrize("shape", STEADY)
def test_steady_values_raise_few_alarms(shape):
    random = np.random.default_rng(2)
    assert sum(bool(changes(STEADY[shape](random, 3_000))) for _ in range(200)) <= 3


@pytest.mark.parametrize("correlation", [0.5, 0.9])
def test_correlated_values_raise_few_alarms(correlation):
    random, draw = np.random.default_rng(3), autoregressive(correlation)
    assert sum(len(changes(draw(random, 10_000))) for _ in range(100)) <= 6


@pytest.mark.parametrize("case", shifts())
def test_each_shift_is_found_once_and_near_its_start(case):
    before, after, steady, shifted = shifts()[case]
    random = np.random.default_rng(4)
    [change] = changes(before(random, steady), after(random, shifted))
    assert change.detected_index > steady
    assert abs(change.started_index - steady) <= change.detected_index - steady + 2


@pytest.mark.parametrize("place", [0, 1, 2, 500])
@pytest.mark.parametrize("wild", [900.0, -1e308])
def test_one_wild_value_is_no_change_and_hides_none(place, wild):
    values = np.random.default_rng(5).normal(np.repeat([100, 130], [1_000, 100]), 2)
    values[place] = wild
    [change] = changes(values)
    assert change.started_index == 1_001 and change.detected_index <= 1_006
    assert (change.mean_before, change.mean_after) == pytest.approx((100, 130), abs=3)


def test_a_few_percent_of_hangs_are_a_change():
    random, usual = np.random.default_rng(6), normal(2.5, 0.3)
    found = [
        changes(usual(random, 10_000), mixed(usual, HANG, 0.02)(random, 999)) for _ in range(15)
    ]
    assert np.median([each[0].detected_index for each in found]) < 10_150
    assert 3 < np.median([each[0].mean_after for each in found]) < 6


def test_a_return_is_found_after_a_short_outage():
    values = np.random.default_rng(7).normal(np.repeat([100, 300, 100], [1_000, 40, 200]), 2)
    assert [change.started_index for change in changes(values)] == [1_001, 1_041]


@pytest.mark.parametrize(("factor", "offset"), [(2.0**-60, 0), (2.0**200, 0), (1, 2.0**40)])
def test_units_make_no_difference(factor, offset):
    values = np.random.default_rng(8).normal(np.repeat([0, 9, 2], 700), 10).round()
    plain, moved = changes(values), changes(values * factor + offset)
    assert len(plain) == 2 and [each[:2] for each in moved] == [each[:2] for each in plain]


def test_rows_of_sums_of_any_size():
    random = np.random.default_rng(9)
    trials = (10 ** (1.5 + 1.5 * np.sin(np.arange(600) / 40))).round()
    means = np.repeat([100, 104], 300)
    [change] = ContinuousGLR().update_many(random.gamma(4 * trials, means / 4), trials)
    assert change.started_index == pytest.approx(trials[:300].sum(), rel=0.05)


def test_single_calls_batches_and_a_pickled_copy_agree():
    values = np.random.default_rng(10).lognormal(np.repeat([0, 1, 0, 3], 400), 0.5)
    whole, found, detector = changes(values), [], ContinuousGLR()
    for at, value in enumerate(values):
        detector = pickle.loads(pickle.dumps(detector)) if at == 777 else detector
        detector.update(value)
        found += [detector.last_change] * detector.drift_detected
    assert found == whole and len(whole) == 3
    assert isinstance(detector.clone(), base.DriftDetector)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_is_refused_and_nothing_is_taken(bad):
    detector = ContinuousGLR()
    with pytest.raises(ValueError, match=r"finite number, but rewards\[1\]"):
        detector.update_many([1.0, bad])
    with pytest.raises(ValueError, match="finite number"):
        detector.update(bad)
    assert detector.update_many([5] * 900 + [6] * 9)[0].started_index == 901


def test_the_example():
    assert doctest.testmod(continuous_glr) == (0, 2)


@pytest.mark.parametrize("place", range(998, 1_004))
@pytest.mark.parametrize(("level", "wild"), [(150, 6e4), (300, 6e4), (150, -6e4)])
def test_a_wild_value_beside_a_step_is_not_in_its_size(place, level, wild):
    values = np.random.default_rng(11).normal(np.repeat([100, level], [1_000, 100]), 5)
    values[place] = wild
    [change] = changes(values)
    # The change may be dated from the wild value, and then has a row from before the step.
    assert change.mean_before == pytest.approx(100, abs=1)
    assert (100 + level) / 2 < change.mean_after < level + 10


def test_skewed_rows_whose_size_swings_raise_few_alarms():
    random, alarms = np.random.default_rng(12), 0
    trials = np.where(np.arange(2_016) // 144 % 2, 30, 300)
    for _ in range(200):
        rows = np.repeat(np.arange(len(trials)), random.binomial(trials, 0.02))
        sums = np.bincount(rows, random.lognormal(3, 1, len(rows)), len(trials))
        alarms += bool(ContinuousGLR().update_many(sums, trials))
    assert alarms <= 3
