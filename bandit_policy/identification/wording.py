"""An attempt as a sentence that a person can act on, in the user's units.

The confidence that a sentence states is the verdict's own. The intervals only describe the means:
each is the usual 95% interval, which makes no allowance for when the attempt stopped. The
stopping rule also allows for rare rewards that have yet to come, and the intervals do not.
"""

import math
from collections.abc import Sequence

import numpy as np

from bandit_policy.backend import Scale
from bandit_policy.identification import tables
from bandit_policy.identification.attempt import judge, leader
from bandit_policy.identification.coins import as_coins
from detector.compiled import Floats, Record, Table
from detector.divergence import kl, lower_bound, upper_bound

_LEVEL = 1.92  # half the 95th percentile of a chi-square with one degree of freedom
_MOST_SAMPLES = 1e12  # beyond which an attempt is said never to end
_MOST_NAMES = 3
_TIE = 1e-12  # means within this share of each other differ only by rounding


class Wording:
    def __init__(self, attempt: Record, arms: Table, names: Sequence[str], scale: Scale) -> None:
        self._attempt, self._arms, self._names, self._scale = attempt, arms, names, scale
        self._question, self._coins, self._low, self._width = as_coins(attempt, arms)
        self._means: Floats = self._coins["total"] / np.maximum(self._coins["trials"], 1e-300)
        self._sampled = np.flatnonzero(~arms["retired"] & (arms["trials"] > 0))
        self._variances = _sample_variances(arms)
        self._samples = f"{attempt['samples']:,.0f} sample{'s' * bool(attempt['samples'] != 1)}"

    def verdict(self) -> str:
        attempt = self._attempt
        if attempt["kind"] == tables.FIXED_BUDGET:
            best = "had the lowest mean" if self._scale.lower_is_better else "earned most"
            return f"{self._gains(f'would have {best} in')}."
        sure = f"with {100 * (1 - attempt['delta']):.12g}% confidence after {self._samples}"
        if attempt["answer"] == tables.BEST:
            best = self._names[leader(attempt, self._arms)]
            return f"{best} is the best arm{self._tolerance()}, {sure}: {self._race()}."
        level = self._service_level()
        if attempt["answer"] == tables.ABOVE:
            return f"every arm meets {level}, {sure}: the worst is {self._mean(self._worst())}."
        # The evidence may be pooled, and then it proves nothing of any one arm.
        witnesses = sorted(np.flatnonzero(self._arms["witness"]).tolist(), key=self._margin)
        who = self._names[witnesses[0]] if len(witnesses) == 1 else "at least one arm"
        means = _listed([self._mean(arm) for arm in witnesses[:_MOST_NAMES]], len(witnesses))
        return f"{who} misses {level}, {sure}: {means}."

    def undecided(self) -> str:
        attempt, serving = self._attempt, np.flatnonzero(~self._arms["retired"])
        start = f"no verdict after {self._samples}"
        if attempt["kind"] != tables.SERVICE_LEVEL and len(serving) < 2:
            return f"{start}: there must be two arms to compare."
        if not len(self._sampled):
            return f"{start}: it waits for more rewards."
        if attempt["kind"] == tables.FIXED_BUDGET:
            left = attempt["budget"] - attempt["samples"]
            needed = f"It needs {left:,.0f} more" if left < math.inf else "It needs a `budget`"
            return f"no verdict yet: {self._gains('leads after')}. {needed}."
        more, unsampled = self._more_samples(), np.setdiff1d(serving, self._sampled)
        if more == math.inf and len(unsampled):
            names = _listed([self._names[arm] for arm in unsampled[:_MOST_NAMES]], len(unsampled))
            return f"{start}: it waits for more rewards of {names}."
        if attempt["kind"] == tables.SERVICE_LEVEL:
            standing = f"against {self._service_level()}, the worst is {self._mean(self._worst())}"
            tie = "At these means it would never end, as that arm is at the level"
        else:
            standing = self._race()
            tie = "At these means it would never end; a `tolerance` above 0 ends a tie"
        rounded = float(f"{more:.2g}")
        needed = f"At these means and shares of traffic, it needs about {rounded:,.0f} more"
        return f"{start}: {standing}. {needed if more < math.inf else tie}."

    def _more_samples(self) -> float:
        """Find by bisection how far all arms' samples must grow for the stopping rule to pass."""
        samples = float(self._arms["trials"][self._sampled].sum())
        low, high = 1.0, _MOST_SAMPLES / samples
        if high <= low or not self._would_stop(high):
            return math.inf
        while high > 1.001 * low:
            middle = math.sqrt(low * high)
            low, high = (low, middle) if self._would_stop(middle) else (middle, high)
        return max((high - 1.0) * samples, 1.0)

    def _would_stop(self, factor: float) -> bool:
        attempt, arms = np.array([self._attempt], tables.ATTEMPT), self._arms.copy()
        attempt["answer"] = tables.OPEN
        attempt["samples"] += (factor - 1.0) * arms["trials"][self._sampled].sum()
        arms["trials"] *= factor
        arms["total"] *= factor
        # What a measured variance has over the samples' own is caution, which fades as they grow.
        own = np.fmin(self._variances, arms["variance"])
        arms["variance"] = own + (arms["variance"] - own) / factor
        question, coins, _, _ = as_coins(attempt[0], arms)
        return judge(question[0], coins)

    def _race(self) -> str:
        """Describe the two arms with the best means."""
        first, second = sorted(self._sampled.tolist(), key=lambda arm: -self._means[arm])[:2]
        tied = math.isclose(self._means[first], self._means[second], rel_tol=_TIE)
        return f"{self._mean(first)}, {'level with' if tied else 'ahead of'} {self._mean(second)}"

    def _gains(self, verb: str) -> str:
        """Describe P1's estimates of what each arm would have earned in every round."""
        gains = self._arms["gain"] / self._attempt["samples"]
        best = leader(self._attempt, self._arms)
        rivals = np.flatnonzero(~self._arms["retired"]).tolist()
        rival = max((arm for arm in rivals if arm != best), key=gains.__getitem__)
        own, other = (self._scale.to_units(min(gains[arm], 1.0)) for arm in (best, rival))
        gap = abs(own - other)
        if math.isclose(gains[best], gains[rival], rel_tol=_TIE):
            verb = "ties for the lead after"
        return (
            f"{self._names[best]} {verb} {self._samples}, with an estimated mean of "
            f"{self._number(own, gap)} against {self._number(other, gap)} for {self._names[rival]}"
        )

    def _worst(self) -> int:
        return int(self._sampled[self._means[self._sampled].argmin()])

    def _margin(self, arm: int) -> float:
        """Return minus the evidence that an arm under the service level is truly so."""
        threshold = self._question[0]["threshold"]
        return -float(self._coins["trials"][arm]) * kl(self._means[arm], threshold)

    def _mean(self, arm: int) -> str:
        points = self._interval(arm)
        own, *ends = (self._scale.to_units(self._low + self._width * point) for point in points)
        low, high = sorted(ends)
        if self._scale.bounded:
            low, high = max(low, self._scale.low), min(high, self._scale.high)
        own, low, high = (self._number(value, high - low) for value in (own, low, high))
        return f"{self._names[arm]} at {own} (95% interval {low} to {high})"

    def _interval(self, arm: int) -> tuple[float, float, float]:
        """Return the mean and the ends of its interval, in the scale of the coins."""
        mean, row = min(self._means[arm], 1.0), self._arms[arm]
        are_coins = (self._low, self._width) == (0.0, 1.0)
        # Rewards that have never differed say nothing of their spread, so the caution stays.
        if are_coins or not self._variances[arm] > (_TIE * row["total"] / row["trials"]) ** 2:
            level = _LEVEL / self._coins["trials"][arm]
            return mean, lower_bound(mean, level), upper_bound(mean, level)
        from scipy.special import stdtrit

        error = math.sqrt(self._variances[arm] / row["trials"]) / self._width
        margin = stdtrit(row["rows"] - 1.0, 0.975) * error
        return mean, mean - margin, mean + margin

    def _service_level(self) -> str:
        level = self._scale.to_units(self._attempt["threshold"])
        shown = f"{100 * level:,.10g}%" if self._scale.is_share else f"{level:,.10g}"
        return f"the service level of {shown}"

    def _tolerance(self) -> str:
        best = self._means[self._sampled].max()
        tolerance = tables.tolerance_at(self._question[0], best) * self._width
        tolerance *= self._scale.high - self._scale.low
        if tolerance == 0:
            return ""
        if self._scale.is_share:
            points = f"{100 * tolerance:.2g}"
            return f", or within {points} point{'s' * (points != '1')} of it"
        return f", or within {float(f'{tolerance:.2g}'):,.10g} of it"

    def _number(self, value: float, spread: float) -> str:
        """Give as many decimals as show `spread` to two digits."""
        factor, unit = (100, "%") if self._scale.is_share else (1, "")
        spread = factor * max(spread, 1e-6 * abs(value)) or 1.0
        return f"{factor * value:,.{max(0, 1 - math.floor(math.log10(spread)))}f}{unit}"


def _sample_variances(arms: Table) -> Floats:
    """Return each arm's variance of one reward as it bears on the mean, or NaN before two rows.

    The mean leaves out the highest and the lowest row. As in Tukey and McLaughlin's interval for a
    trimmed mean, those two count here as if they were the next highest and the next lowest.
    """
    rows = np.where((arms["rows"] > 1) & (arms["trials"] > 0), arms["rows"], np.nan)
    extremes = (arms["rise"] ** 2 + arms["fall"] ** 2) * rows / arms["trials"]
    return np.asarray((arms["squares"] + extremes) / (rows - 1) * np.maximum(arms["inflation"], 1))


def _listed(shown: list[str], count: int) -> str:
    *first, last = shown + [f"{count - len(shown):,} more"] * (count > len(shown))
    return f"{', '.join(first)} and {last}" if first else last
