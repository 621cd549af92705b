"""Error rates and samples of the identification backends, beside their rivals and lower bounds."""

import math

import numpy as np

from bandit_policy.identification.simulation import lower_bound, oracle, play
from bandit_policy.simulation.contenders import Contender
from bandit_policy.simulation.scenario import Scenario, Segment
from benchmarks.regret import table
from tests.support.backends import Experiment
from tests.support.identification import even_traffic, simulate, steady

RULES = "aggregate", "box", "glrt"


def listed(numbers, digits="g"):
    return " ".join(format(number, digits) for number in numbers)


def p1():
    hiding = [(0, [0.0, 0.6, 0.3]), (1 / 3, [1.0, 0.4, 0.3])]
    swapping = [(i / 20, [0.9, 0.1, 0.4] if i % 2 else [0.3, 0.7, 0.4]) for i in range(20)]
    problems = {
        "Steady: 0.6 0.4 0.4": [(0, [0.6, 0.4, 0.4])],
        "The best arm earns nothing in the first third": hiding,
        "The leader swaps 19 times": swapping,
    }
    for name, segments in problems.items():  # in each, the best arm leads by 0.2 over all rounds
        rates = []
        for budget in (300, 1200, 6000):
            scenario = Scenario(budget, [Segment(round(at * budget), m) for at, m in segments])
            rates.append(f"{play(scenario, Contender.parse('p1'), runs=1000).wrong.mean():.1%}")
        yield name, *rates
    bounds = (3 * math.exp(-3 * budget * 0.2**2 / (40 * 5.5)) for budget in (300, 1200, 6000))
    yield "The paper's adversarial bound", *(f"{min(bound, 1):.1%}" for bound in bounds)


def tracking():
    for means in ([0.5, 0.45, 0.43, 0.4], [0.6, 0.5, 0.4, 0.2], [0.3, 0.21, 0.2, 0.19, 0.18]):
        variants = "", ":sampling=uniform", ":stopping=practical"
        played = [simulate(means, f"track-and-stop{variant}", 200) for variant in variants]
        ours, uniform, practical = (runs.samples.mean() for runs in played)
        figures = lower_bound(steady(means), played[0].question), ours, uniform
        yield (
            listed(means),
            *(f"{figure:,.0f}" for figure in figures),
            f"{ours / uniform:.2f}",
            f"{practical:,.0f}",
            f"{sum(runs.wrong.sum() for runs in played):.0f} of 600",
        )


def hardest_errors():
    """Each problem has a wrong answer that misses being right by 0.001."""
    cases = [
        ([0.5, 0.449], f"track-and-stop:delta=0.1,tolerance=0.05,stopping={rule}", 10**6)
        for rule in ("proven", "practical")
    ]
    cases += [
        ([0.501] * 5, f"murphy:threshold=0.5,delta=0.1,stopping={rule}", 2000) for rule in RULES
    ]
    cases += [([0.499, 0.9], "murphy:threshold=0.5,delta=0.1", 2000)]
    for means, policy, horizon in cases:
        played = simulate(means, policy, 500, horizon)
        yield (
            f"`{policy}`",
            listed(means),
            f"{played.decided.mean():.0%}",
            f"{played.wrong.mean():.1%}",
        )


def shares():
    for means in ([0.2, 0.35, 0.5, 0.65, 0.8], [0.65, 0.7, 0.75, 0.8, 0.85]):
        for sampling in ("murphy", "thompson", "lcb"):
            policy = f"murphy:threshold=0.5,delta=1e-100,sampling={sampling}"
            played = simulate(means, policy, 100, 50_000)
            samples = f"{played.samples.mean():,.0f}" if played.decided.all() else "over 50,000"
            yield listed(means), f"`{sampling}`", listed(played.shares, ".2f"), samples
        _, weights = oracle(np.array(means), played.question)
        bound = lower_bound(steady(means), played.question)
        yield listed(means), "Oracle", listed(weights, ".2f"), f"{bound:,.0f}"


def stopping_rules():
    for low in (1, 3, 10):
        means = [0.3] * low + [0.7] * (10 - low)
        played = [simulate(means, f"murphy:threshold=0.5,stopping={rule}", 500) for rule in RULES]
        samples = [runs.samples.mean() for runs in played]
        yield (
            str(low),
            *(f"{mean:,.0f}" for mean in samples),
            f"{samples[0] / samples[1]:.2f}",
            f"{sum(runs.wrong.sum() for runs in played):.0f} of 1,500",
        )


def wobbles():
    for policy, options, one, other in (
        ("track-and-stop", {}, [0.8, 0.7, 0.4], [0.77, 0.72, 0.4]),
        ("track-and-stop", {}, [0.8, 0.7, 0.4], [0.75, 0.7, 0.4]),
        ("murphy", {"threshold": 0.9}, [0.95, 0.97, 0.96], [0.93, 0.97, 0.96]),
        ("murphy", {"threshold": 0.9}, [0.87, 0.97, 0.96], [0.84, 0.97, 0.96]),
    ):
        experiment = Experiment(policy, options, "abc")
        stretches = (even_traffic(means, 60_000, i) for i, means in enumerate([one, other] * 250))
        changes = sum(len(experiment.feed(*stretch)) for stretch in stretches)
        withdrawn = sum(verdict.withdrawn for verdict in experiment.verdicts)
        yield f"`{policy}`", f"{listed(one)} and {listed(other)}", str(changes), str(withdrawn)


def main():
    table(["P1's error rate after", "300 rounds", "1,200", "6,000"], p1())
    samples = ["Lower bound", "Tracking", "Uniform", "Ratio", "Tracking, `practical`"]
    table(["Means", *samples, "Wrong"], tracking())
    table(["Means", "Sampling", "Shares", "Samples"], shares())
    table(["Low arms", "Aggregate", "Box", "GLRT", "Aggregate / Box", "Wrong"], stopping_rules())
    table(["Policy", "Means", "Decided", "Wrong"], hardest_errors())
    table(["Policy", "Means alternate between", "Changes", "Withdrawals"], wobbles())


if __name__ == "__main__":
    main()
