"""The Bernoulli Kullback-Leibler divergence, and the confidence bounds that it gives."""

import math

from detector.compiled import inline, kernel


@inline
def kl(p: float, q: float) -> float:
    """Return kl(p, q) for p in [0, 1]. It is infinite where q rules out what p allows."""
    divergence = 0.0
    if p > 0.0:
        divergence += p * math.log(p / q)
    if p < 1.0:
        divergence += (1.0 - p) * math.log((1.0 - p) / (1.0 - q))
    return max(divergence, 0.0)


@kernel
def upper_bound(mean: float, level: float) -> float:
    """Return the largest q with kl(mean, q) <= level."""
    if level <= 0.0 or mean >= 1.0:
        return mean
    # Both starts lie above the root, from where Newton's steps on a convex curve only descend.
    entropy_share = mean * math.log(mean) if mean > 0.0 else 0.0
    near_one = 1.0 - (1.0 - mean) * math.exp((entropy_share - level) / (1.0 - mean))
    q = min(near_one, mean + level + math.sqrt(level * (level + 2.0 * mean)))
    for _ in range(50):
        if not mean < q < 1.0:
            break
        correction = (kl(mean, q) - level) * q * (1.0 - q) / (q - mean)
        q -= correction
        if correction < 1e-9 * (q - mean):
            break
    return max(q, mean)


@kernel
def lower_bound(mean: float, level: float) -> float:
    """Return the smallest q with kl(mean, q) <= level."""
    return 1.0 - upper_bound(1.0 - mean, level)
