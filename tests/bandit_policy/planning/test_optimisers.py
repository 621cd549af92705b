import numpy as np
import pytest

from bandit_policy.planning import PlanningError, sequool, stroquool
from tests.support.planning import TEST_FUNCTIONS, random_search

both = pytest.mark.parametrize("optimiser", [sequool, stroquool])


@pytest.mark.parametrize("name", TEST_FUNCTIONS)
def test_sequool_is_far_better_than_random_search(name):
    function, box, maximum = TEST_FUNCTIONS[name]
    best = sequool(function, box, 1000)
    assert best.value == function(best.point)
    rival = np.median([random_search(function, box, 1000, seed) for seed in range(3)])
    assert maximum - best.value < (maximum - rival) / 20


@both
@pytest.mark.parametrize("budget", [10, 11, 50, 777, 5000])
@pytest.mark.parametrize("box", [[(-1, 3)], [(0, 1), (5, 6), (-1e9, 1e9)]])
def test_evaluations_stay_in_the_budget_and_the_box(optimiser, budget, box):
    tried = []
    best = optimiser(lambda point: tried.append(point) or point.sum(), box, budget)
    assert 0.8 * budget <= len(tried) == best.calls <= budget
    low, high = np.transpose(box)
    assert ((low <= tried) & (tried <= high)).all()


@pytest.mark.parametrize(("noise", "error"), [(0, 1e-6), (0.01, 0.01), (0.3, 0.05)])
def test_stroquool_adapts_to_the_noise(noise, error):
    def function(point, rng):
        return 5 - abs(point[0] - 0.71) + noise * rng.normal()

    best = stroquool(function, [(0, 1)], 10_000, seed=1)
    assert best.point == pytest.approx([0.71], abs=error)
    assert best.value == pytest.approx(5, abs=2 * error)


def test_stroquools_value_is_not_flattered_by_the_choice_of_its_point():
    found = [stroquool(lambda _, rng: rng.normal(), [(0, 1)], 200, seed) for seed in range(150)]
    values = [best.value for best in found]
    assert abs(np.mean(values)) < 3 * np.std(values) / np.sqrt(len(values))
    assert 0.9 < np.mean([best.interval[0] < 0 < best.interval[1] for best in found]) < 1


@both
@pytest.mark.parametrize(
    ("function", "box", "budget", "message"),
    [
        (sum, [], 100, "pairs"),
        (sum, [0, 1], 100, "pairs"),
        (sum, [(1, 1)], 100, "the lower first"),
        (sum, [(0, np.inf)], 100, "finite"),
        (sum, [(0, 1)], 2, "budget"),
        (lambda point: np.nan, [(0, 1)], 100, r"failed at \[0.*the value is nan"),
        (lambda point: point[1], [(0, 1)], 100, "IndexError"),
        (lambda point: None, [(0, 1)], 100, "TypeError"),
    ],
)
def test_bad_input_is_refused(optimiser, function, box, budget, message):
    with pytest.raises(PlanningError, match=message):
        optimiser(function, box, budget)
