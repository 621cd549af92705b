"""How much more an experiment's rewards vary than independent trials would.

Real failures come in bursts, and a cycle may be too faint for the detectors to follow. Short runs
of rows are held against what their arms' segments predict, which gives the dispersion of
quasi-likelihood: 1 for independent trials.
"""

import math

from detector.compiled import Record, inline

# A run ends when chance alone gives its sum this variance: 24 trials at 50%, or 600 at 1%.
_RUN_VARIANCE = 6.0
_WILDEST = 16.0  # what one run can count for, so that an outage is not taken for noise
_LEAST_RUNS, _MOST_RUNS = 16.0, 1_000.0  # that the estimate is an average of
_BURSTY = 1.5


@inline
def measure(noise: Record, trials: float, total: float, expected: float) -> None:
    """Take some rows, and the sum that was expected of them."""
    noise["stray"] += total - expected
    noise["variance"] += expected * (1.0 - expected / trials)
    if noise["variance"] < _RUN_VARIANCE:
        return
    noise["runs"] = min(noise["runs"] + 1.0, _MOST_RUNS)
    excess = min(noise["stray"] ** 2 / noise["variance"], _WILDEST) - 1.0
    noise["excess"] += (excess - noise["excess"]) / (noise["runs"] + _LEAST_RUNS)
    noise["run_variance"] += (noise["variance"] - noise["run_variance"]) / noise["runs"]
    noise["stray"] = noise["variance"] = 0.0


@inline
def adopt(noise: Record) -> None:
    """Take up the estimate, less its chance error. Done daily, so no fall can excuse itself."""
    noise["adopted"] = max(noise["excess"] - 3.0 / math.sqrt(noise["runs"] + _LEAST_RUNS), 0.0)


@inline
def dispersion(noise: Record) -> float:
    return float(1.0 + noise["adopted"])


@inline
def is_bursty(noise: Record) -> bool:
    return dispersion(noise) > _BURSTY


@inline
def hidden_swing(noise: Record, mean: float) -> float:
    """Return the amplitude of the wave around `mean` that would explain the dispersion."""
    run_variance = max(noise["run_variance"], _RUN_VARIANCE)
    return mean * (1.0 - mean) * math.sqrt(2.0 * noise["adopted"] / run_variance)
