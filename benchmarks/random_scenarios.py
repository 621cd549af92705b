"""Random problems of many kinds, so that a policy is not judged on a few famous ones."""

import numpy as np

from bandit_policy.simulation.scenario import Scenario, Segment

CYCLES = ("own cycles", "shared cycle")
KINDS = (
    "stationary",
    "one arm",
    "many arms",
    "riser",
    "outage",
    "global",
    "swap",
    "drift",
    *CYCLES,
)
# For each range of rates, the shortest and the longest horizon.
RATES = {"wide": (2e3, 8e4), "close": (2e3, 8e4), "rare": (4e4, 5e5), "near 1": (1e4, 1.5e5)}
_ARMS = (2, 3, 3, 4, 4, 5, 5, 6, 8, 10, 15, 30)


def random_scenario(kind: str, rates: str, random: np.random.Generator) -> Scenario:
    horizon = int(_log_uniform(*RATES[rates], random))
    low, high = _range(rates, random)
    if kind in CYCLES:
        return _daily(kind, horizon, low, high, random)
    few = {"stationary": 0, "riser": random.integers(1, 3), "outage": 2 * random.integers(1, 4)}
    changes = (few | {"drift": 30}).get(kind, random.integers(1, 10))
    lengths = random.dirichlet(np.full(changes + 1, 4.0))
    if kind == "outage":
        lengths[1::2] *= _log_uniform(0.1, 1, random)
    starts = (np.cumsum(np.r_[0, lengths[:-1]]) / lengths.sum() * horizon).astype(int)
    top = low + 0.75 * (high - low) if kind == "riser" else high
    means = [random.uniform(low, top, random.choice(_ARMS))]
    for _ in range(changes):
        means.append(_changed(kind, means, low, high, random))
    segments = [Segment(int(starts[i]) + i, row.tolist()) for i, row in enumerate(means)]
    return Scenario(horizon, segments)


def _daily(
    kind: str, horizon: int, low: float, high: float, random: np.random.Generator
) -> Scenario:
    """Two to eight days, by the hour. Each arm peaks at its own time, or all at about the same."""
    arms, hours = random.choice(_ARMS), 24 * random.integers(2, 9)
    swings = (high - low) * random.uniform(0.1, 0.35) * random.uniform(0.6, 1.2, arms)
    phases = random.uniform(0, 2 * np.pi, arms)
    if kind == "shared cycle":
        phases = phases[0] + random.normal(0, 0.3, arms)
    levels = random.uniform(low + swings, high - swings)
    means = levels + swings * np.sin(np.arange(hours)[:, None] * np.pi / 12 + phases)
    segments = [Segment(hour * horizon // hours, row.tolist()) for hour, row in enumerate(means)]
    return Scenario(horizon, segments)


def random_scenarios(seed: int, repeats: int) -> list[tuple[str, str, Scenario]]:
    """Return so many problems of each kind in each range of rates."""
    random = np.random.default_rng(seed)
    labels = [(kind, rates) for _ in range(repeats) for kind in KINDS for rates in RATES]
    return [(*label, random_scenario(*label, random)) for label in labels]


def _range(rates: str, random: np.random.Generator) -> tuple[float, float]:
    if rates == "close":
        width = random.uniform(0.15, 0.4)
        low = random.uniform(0.05, 0.95 - width)
        return low, low + width
    if rates == "rare":
        high = _log_uniform(0.02, 0.15, random)
        return high / 10, high
    if rates == "near 1":
        failures = _log_uniform(0.04, 0.35, random)
        return 1 - failures, 1 - failures / 20
    return 0.03, 0.97


def _changed(
    kind: str, earlier: list[np.ndarray], low: float, high: float, random: np.random.Generator
) -> np.ndarray:
    means = earlier[-1].copy()
    arms, best, other = len(means), means.argmax(), random.choice(np.argsort(means)[:-1])
    if kind == "one arm":
        means[best if random.random() < 0.5 else other] = random.uniform(low, high)
    elif kind == "many arms":
        moving = random.random(arms) < random.choice([0.5, 1])
        means[moving] = random.uniform(low, high, moving.sum())
    elif kind == "riser":
        means[other] = means[best] + (high - means[best]) * random.uniform(0.3, 1)
    elif kind == "outage" and len(earlier) % 2:
        means[best] *= random.uniform(0.05, 0.85)
    elif kind == "outage" and random.random() < 0.85:  # the others never end
        means = earlier[-2]
    elif kind == "global":
        shift = random.normal(0, 0.2) + random.normal(0, 0.07, arms)
        means = np.clip(earlier[0] + (high - low) * shift, low / 2, (1 + high) / 2)
    elif kind == "swap":
        means[[best, other]] = means[[other, best]]
    elif kind == "drift":
        means = np.clip(means + random.normal(0, 0.07 * (high - low), arms), low, high)
    return means


def _log_uniform(low: float, high: float, random: np.random.Generator) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))
