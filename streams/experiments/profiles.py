"""An experiment's settings, in the form in which the engine applies them."""

import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from bandit_policy import registry
from bandit_policy.backend import Backend, Scale
from bandit_policy.regret.default import DefaultRule
from bandit_policy.regret.glr_klucb import GLRKLUCBBackend
from streams.config.experiment import ExperimentSettings
from streams.config.settings import Settings
from streams.errors import UsageError
from streams.names import folded


@dataclass(frozen=True)
class Profile:
    """The defaults, or one `[experiments.NAME]` section."""

    number: int
    settings: ExperimentSettings
    scale: Scale
    prototype: Backend  # serves all of the profile's experiments, unless it learns
    listed: dict[str, None]  # an ordered set: the arms that exist before their first reward
    retired: frozenset[str]
    spellings: dict[str, str]  # of the listed and the retired arms, by folded name

    @cached_property
    def unwatched(self) -> "Profile":
        """The same, but with no incidents."""
        rules = structs.replace(self.settings.incidents, enabled=False)
        return replace(self, settings=structs.replace(self.settings, incidents=rules))

    @property
    def units(self) -> tuple[float, ...]:
        """A row of `units.UNITS`."""
        own = self.settings
        below = -math.inf if own.bad_below is None else own.bad_below
        above = math.inf if own.bad_above is None else own.bad_above
        return *self.scale, own.range is not None, below, above, self.prototype.needs_propensity

    @property
    def may_block(self) -> bool:
        """Whether a user's code runs in the backend's methods, as a planner's may."""
        plans_inline = self.settings.options.get("background") is False
        return plans_inline or not registry.is_built_in(self.settings.policy)

    @property
    def settles_doubts(self) -> bool:
        """Whether the incident watch may ask for traffic. Other policies are run as defined."""
        return isinstance(getattr(self.prototype, "rule", None), DefaultRule)

    @property
    def published(self) -> bool:
        """Whether a restart keeps nothing, as in the published GLR-klUCB."""
        return isinstance(self.prototype, GLRKLUCBBackend) and self.prototype.published

    def retires(self, arm: str) -> bool:
        """A list of arms is complete: one that is not on it gets no traffic."""
        return arm in self.retired or (bool(self.settings.arms) and arm not in self.listed)

    def backend_for(self, experiment: str) -> Backend:
        if not self.prototype.learns:
            return self.prototype
        return _backend(self.settings, self.scale, seed=zlib.crc32(experiment.encode()))


class Profiles:
    def __init__(self, settings: Settings) -> None:
        self.fields = settings.fields.roles["experiment"]  # whose values name an experiment
        self.spellings = _spellings(settings.experiments, "experiments", "experiment")
        self.default = _profile(0, settings.defaults, "defaults")
        self._named = {
            folded(name): _profile(number, section, f"experiments.{name}")
            for number, (name, section) in enumerate(settings.experiments.items(), 1)
        }
        self.all = [self.default, *self._named.values()]

    def of(self, experiment: str) -> Profile:
        return self._named.get(folded(experiment), self.default)


def _profile(number: int, settings: ExperimentSettings, section: str) -> Profile:
    low, high = settings.bounds or (0.0, 1.0)
    flipped = settings.lower_is_better and not settings.judges
    scale = Scale(low, high, flipped, bounded=settings.bounds is not None)
    try:
        prototype = _backend(settings, scale, seed=0)
    except ValueError as error:
        raise UsageError(f"[{section}]: {error}") from None
    listed = dict.fromkeys([*settings.arms, *prototype.own_arms()])
    retired = {folded(name): name for name in reversed(settings.retired)}  # the first counts
    _spellings(settings.shares, f"{section}.shares", "arm")
    spellings = retired | _spellings(listed, section, "arm")
    shown = frozenset(spellings[key] for key in retired)
    return Profile(number, settings, scale, prototype, listed, shown, spellings)


def _spellings(names: Iterable[str], section: str, noun: str) -> dict[str, str]:
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(folded(name), name)) != name:
            # In ASCII, since the two can look the same.
            raise UsageError(
                f"[{section}]: {other!a} and {name!a} are the same {noun}; keep one of them"
            )
    return spellings


def _backend(settings: ExperimentSettings, scale: Scale, seed: int) -> Backend:
    return registry.create(settings.policy, settings.options, seed=seed, scale=scale)
