"""Late and missing outcomes, against a twin that looks through all of them in every round."""

import itertools
import math

import numpy as np
import pytest

from bandit_policy import BackendPolicy
from bandit_policy.identification.simulation import report
from bandit_policy.simulation.contenders import Contender
from bandit_policy.simulation.outcomes import Pending, put, take
from bandit_policy.simulation.players import PolicyPlayer
from bandit_policy.simulation.regret import measure
from bandit_policy.simulation.scenario import Scenario, Segment
from tests.support.backends import Experiment

SWAP = Scenario(400, [Segment(0, [0.9, 0.2, 0.5]), Segment(200, [0.1, 0.8, 0.5])])
HANGS = [(0, 100, 230), (1, 220, 300)]
HUNG = SWAP.with_hang(*HANGS[0]).with_hang(*HANGS[1])


class NaivePending:
    def __init__(self, delay, failure_delay, timeout, order):
        self.delays = {"success": delay, "failure": failure_delay, "hung": timeout}
        self.order, self.waiting = order, []

    def play(self, now, kind, outcome):
        """Add this round's outcome, and return those that count in this round."""
        if self.delays[kind] is not None:
            self.waiting.append((now, now + self.delays[kind], outcome))
        counted = [each for each in self.waiting if each[1] <= now]
        if self.order == "decisions":
            watermark = now - max(self.delays["success"], self.delays["failure"])
            missing = min((made for made, due, _ in self.waiting if due > now), default=math.inf)
            counted = [each for each in counted if each[0] <= watermark and each[0] < missing]
        self.waiting = [each for each in self.waiting if each not in counted]
        return [outcome for _, _, outcome in counted]


def regret(scenario, policy="glr-klucb", runs=1, **settings):
    return measure(scenario, Contender.parse(policy), runs=runs, **settings).mean()[-1]


@pytest.mark.parametrize("order", ["decisions", "arrival"])
def test_outcomes_count_when_and_in_the_order_that_the_twin_says(order):
    random = np.random.default_rng(0)
    for delay, failures, timeout in itertools.product([0, 3], [0, 3, 7], [None, 0, 3, 5, 20]):
        settings = {"delay": delay, "failure_delay": failures, "timeout": timeout, "order": order}
        pending, twin = Pending.of(HUNG.with_outcomes(**settings)), NaivePending(**settings)
        for now, kind in enumerate(random.choice(["success", "failure", "hung"], 100)):
            put(pending, now, now, kind == "success", kind == "hung", 0.5)
            taken = []
            while (row := take(pending, now)) >= 0:
                if not math.isnan(pending.reward[row]):
                    taken.append((pending.arm[row], pending.reward[row], pending.propensity[row]))
            assert taken == twin.play(now, kind, (now, kind == "success", 0.5))


@pytest.mark.parametrize("order", ["decisions", "arrival"])
@pytest.mark.parametrize("timeout", [None, 40])
@pytest.mark.parametrize(
    ("policy", "options"), [("glr-klucb", {}), ("exp3s", {"horizon": 400, "changes": 5})]
)
def test_the_compiled_loop_plays_as_the_twin_does(policy, options, timeout, order):
    settings = {"delay": 2, "failure_delay": 15, "timeout": timeout, "order": order}
    random, twin, lost = np.random.default_rng([0, 0]), NaivePending(**settings), 0
    experiment = Experiment(policy, options, "abc", random.integers(2**62))
    for now, (choice, luck) in enumerate(random.random((400, 2))):
        hung = [arm for arm, start, end in HANGS if start <= now < end]
        weights, means = experiment.weights(), np.array(SWAP.segments[now >= 200].means)
        means[hung] = 0
        arm = np.searchsorted(weights.cumsum(), choice)
        lost += max(means) - means[arm]
        kind = "hung" if arm in hung else "success" if luck < means[arm] else "failure"
        for event in twin.play(now, kind, ([arm], [kind == "success"], 1, weights[arm])):
            experiment.feed(*event)
    assert regret(HUNG, policy, **settings) == pytest.approx(lost)


def test_late_zeros_cost_an_equal_delay_by_default_and_far_more_as_they_arrive():
    steady = Scenario(50_000, [Segment(0, [0.92, 0.86, 0.8])])
    in_order = regret(steady, runs=5, failure_delay=200)
    assert in_order == regret(steady, runs=5, delay=200)
    assert regret(steady, runs=5, failure_delay=200, order="arrival") > 5 * in_order


def test_the_oracle_keeps_time_through_outcomes_that_never_come():
    scenario = Scenario(900, [Segment(0, [1, 0, 0]), Segment(600, [0, 0, 1])])
    assert regret(scenario.with_hang(0, 200, 400), "oracle") < 10


def test_a_python_policy_hears_of_a_hang_only_through_a_timeout():
    scenario = Scenario(1000, [Segment(0, [1, 0.6])]).with_hang(0, 100, 1000)
    silent, told = (regret(scenario, "river:ThompsonSampling", timeout=t) for t in (None, 5))
    assert silent > 450 > 150 > told


def test_a_backend_in_python_gets_each_reward_with_its_own_propensity():
    policy = BackendPolicy("p1", seed=1)
    player = PolicyPlayer(policy, 1)
    arm, propensity = player.choose(0.0)
    assert propensity == 1
    player.receive(arm, math.nan, propensity)
    player.receive(arm, 1.0, 0.25)
    assert policy.backend.report()["estimate"] == 4


@pytest.mark.parametrize("timeout", [None, 50])
def test_p1_spends_its_budget_and_is_judged_by_what_a_hung_arm_earned(timeout):
    scenario = Scenario(3000, [Segment(0, [0.9, 0.6])]).with_hang(0, 0, 1000).with_hang(0, 0, 1400)
    figures = report(scenario, Contender.parse("p1"), runs=5, timeout=timeout)
    assert figures["undecided"] == figures["error_rate"] == 0


def test_verdicts_on_late_zeros_are_wrong_only_as_they_arrive():
    scenario, murphy = Scenario(5000, [Segment(0, [0.7])]), Contender.parse("murphy:threshold=0.8")
    for order, wrong in (("decisions", 0), ("arrival", 1)):
        figures = report(scenario, murphy, runs=5, failure_delay=500, order=order)
        assert (figures["error_rate"], figures["undecided"]) == (wrong, 0)
