import pytest

from benchmarks.incidents import CASES, rearm


@pytest.mark.parametrize("case", CASES, ids=[case.name for case in CASES])
def test_figure_meets_its_target(case):
    assert case.least <= case.figure(rearm, seeds=15 if "0.40" in case.name else 4) <= case.most
