import numpy as np
import pytest
from scipy.optimize import brentq

from detector.divergence import lower_bound, upper_bound
from detector.threshold import threshold, unlog
from tests.support.naive_glr import kl


def test_thresholds_have_the_published_values():
    assert unlog(2.0) == pytest.approx(3.14619, abs=1e-5)
    assert threshold(1000.0, 0.01, False) == pytest.approx(16.065, abs=1e-3)
    assert threshold(1000.0, 0.01, True) == pytest.approx(50.525, abs=1e-3)


@pytest.mark.parametrize("mean", [0.0, 1e-6, 0.01, 0.5, 0.97])
def test_the_upper_bound_equals_a_root_search(mean):
    for level in np.geomspace(1e-9, 0.5, 12):
        root = brentq(lambda q, level=level: kl(mean, q) - level, mean, 1 - 1e-15, xtol=1e-18)
        assert upper_bound(mean, level) - mean == pytest.approx(root - mean, rel=1e-5)


def test_bounds_at_the_edges():
    assert upper_bound(1.0, 0.1) == upper_bound(0.5, 1e3) == 1.0
    assert upper_bound(0.3, 0.0) == 0.3
    assert lower_bound(0.0, 0.1) == 0.0
    assert lower_bound(1.0, 0.1) == pytest.approx(np.exp(-0.1))
