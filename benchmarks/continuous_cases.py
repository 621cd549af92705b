"""Shapes of continuous rewards, and shifts between them. Each draws so many from a generator."""

import itertools

import numpy as np


def normal(mean, deviation):
    return lambda random, size: random.normal(mean, deviation, size)


def lognormal(sigma, factor=1.0):
    return lambda random, size: factor * random.lognormal(0, sigma, size)


def drawn(values, factor=1.0, chances=None):
    return lambda random, size: factor * random.choice(values, size, p=chances)


def mixed(usual, rare, chance):
    return lambda random, size: np.where(
        random.random(size) < chance, rare(random, size), usual(random, size)
    )


def revenue(chance, factor=1.0):
    return mixed(drawn([0.0]), lognormal(1, 40 * factor), chance)


def pareto(factor=1.0):
    return lambda random, size: factor * (1 + random.pareto(1.5, size))


def autoregressive(correlation, mean=0.0):
    """With a deviation of 1."""

    def draw(random, size):
        noise = random.normal(size=size)
        noise[1:] *= np.sqrt(1 - correlation**2)
        values = itertools.accumulate(noise.tolist(), lambda last, new: correlation * last + new)
        return mean + np.fromiter(values, float, size)

    return draw


STARS = [1, 2, 3, 4, 5]
HANG = drawn([60.0])

STEADY = {
    "normal": normal(100, 2),
    "uniform": lambda random, size: random.random(size),
    "exponential": lambda random, size: random.exponential(size=size),
    "lognormal (0, 1)": lognormal(1),
    "lognormal (0, 2)": lognormal(2),
    "Pareto, index 1.5": pareto(),
    "Cauchy": lambda random, size: random.standard_cauchy(size),
    "revenue, 2% buy": revenue(0.02),
    "revenue, 0.1% buy": revenue(0.001),
    "stars": drawn(STARS, chances=[0.05, 0.03, 0.1, 0.22, 0.6]),
    "constant but for 1%": mixed(drawn([0.1]), normal(0.1, 1), 0.01),
    "latency, 0.5% hang": mixed(lognormal(0.1, 2.5), HANG, 0.005),
    "two modes": mixed(normal(5, 0.1), normal(200, 30), 0.3),
}

CORRELATED = {
    "autoregressive, 0.5": autoregressive(0.5),
    "autoregressive, 0.9": autoregressive(0.9),
    "autoregressive, 0.99": autoregressive(0.99),
    "its exponential, 0.9": lambda random, size: np.exp(autoregressive(0.9)(random, size)),
    "0.9, under as much noise": lambda random, size: (
        autoregressive(0.9)(random, size) + random.normal(size=size)
    ),
}


def shifts(samples=None):
    """Return by name the shapes before and after, and how many values each gives.

    `samples` has real judge scores and latencies, by their source.
    """
    real = {}
    if samples:
        together = drawn(samples["together"])
        real = {
            "judge scores, strong to weak": (
                drawn(samples["judge-strong"]),
                drawn(samples["judge-weak"]),
            ),
            "latency, to another provider": (together, drawn(samples["fireworks"])),
            "latency, up a fifth": (together, drawn(samples["together"], 1.2)),
            "latency, 2% take 60 s": (together, mixed(together, HANG, 0.02)),
        }
    hanging = STEADY["latency, 0.5% hang"]
    pairs = real | {
        "normal, 0.44 to 0.38, deviation 0.02": (normal(0.44, 0.02), normal(0.38, 0.02)),
        "lognormal (0, 1), up a fifth": (lognormal(1), lognormal(1, 1.2)),
        "lognormal (0, 0.5) of 200, up a half": (lognormal(0.5, 200), lognormal(0.5, 300)),
        "normal, 100 to 101, deviation 2": (normal(100, 2), normal(101, 2)),
        "Pareto, up a half": (pareto(), pareto(1.5)),
        "stars, 4.3 to 4.0": (STEADY["stars"], drawn(STARS, chances=[0.1, 0.05, 0.13, 0.22, 0.5])),
        "latency with hangs, the rest up a fifth": (
            hanging,
            mixed(lognormal(0.1, 3.0), HANG, 0.005),
        ),
        "constant, 5 to 6": (drawn([5.0]), drawn([6.0])),
    }
    cases = {name: (*pair, 10_000, 10_000) for name, pair in pairs.items()}
    return cases | {
        "normal, 100 to 106, after 100 values": (normal(100, 2), normal(106, 2), 100, 1_000),
        "revenue, 30% fewer buy": (revenue(0.02), revenue(0.014), 100_000, 200_000),
        "revenue, each pays 30% less": (revenue(0.02), revenue(0.02, 0.7), 100_000, 200_000),
    }
