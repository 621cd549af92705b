import pytest

from benchmarks import chaos


@pytest.mark.timeout(600)
def test_each_fault_once_loses_and_repeats_nothing(broker, tmp_path):
    outcome = chaos.run(broker, tmp_path, seed=3, faults=len(chaos.FAULTS), events=80_000)
    assert outcome.counted == outcome.sent
    assert outcome.published == outcome.unbroken
    assert outcome.decisions
    assert [check for check, held in outcome.checks().items() if not held] == []
