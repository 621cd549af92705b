import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from bandit_policy.identification.simulation import play, report
from bandit_policy.simulation.contenders import Contender
from bandit_policy.simulation.scenario import Scenario, Segment
from streams.cli.simulate import simulate
from tests.support.identification import steady

EXAMPLES = Path(__file__).parents[3] / "examples" / "identification"


@pytest.mark.parametrize(
    ("scenario", "policy"),
    [
        ("four-headlines", "track-and-stop"),
        ("three-slow-routes", "murphy:threshold=0.9"),
        ("late-bloomer", "p1"),
    ],
)
def test_the_command_reports_errors_and_samples(scenario, policy):
    arguments = [str(EXAMPLES / f"{scenario}.json"), "--policy", policy, "--runs", "5", "--json"]
    figures = json.loads(CliRunner().invoke(simulate, arguments, catch_exceptions=False).stdout)
    assert figures["error_rate"] == figures["undecided"] == 0
    if policy == "p1":
        assert (figures["samples"], figures["lower_bound"]) == (9000, None)
    else:
        assert 1 < figures["samples"] / figures["lower_bound"] < 12


def test_wrong_and_missing_verdicts_are_counted():
    rounds = []
    hasty = report(steady([0.5, 0.49], 10), Contender.parse("p1"), runs=200, advance=rounds.append)
    assert 0.3 < hasty["error_rate"] < 0.7
    assert sum(rounds) == 2000
    tie = report(steady([0.5, 0.9], 500), Contender.parse("murphy:threshold=0.5"), runs=3)
    assert tie == {"error_rate": 0, "undecided": 1, "samples": 500, "lower_bound": None}


def test_a_verdict_is_judged_by_the_means_of_its_own_time():
    scenario = Scenario(50_000, [Segment(0, [0.8, 0.8]), Segment(3000, [0.8, 0.5])])
    played = play(scenario, Contender.parse("track-and-stop"), runs=10)
    assert not played.wrong.any()
    assert (played.samples > 3000).all()
    assert played.samples.mean() < 3700  # the old samples of the arm that fell were dropped
