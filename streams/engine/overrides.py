"""What people have told the daemon to do for a while: bounds on arms' weights, and mutes.

An arm has at most one override in force, which stands in for its entry in `shares`. A mute belongs
to the whole experiment. Incidents go on being followed under it, and only their pages are held.

Times here are by the caller's clock, since an override is for the traffic of the present.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import replace

from streams.config.shares import Share, conflict
from streams.engine.held_pages import HeldPages
from streams.events import (
    Ending,
    Event,
    IncidentResolved,
    OverrideEnded,
    OverrideKind,
    OverrideStarted,
    PagingEvent,
    event_id,
    moment,
)
from streams.experiments.catalog import Catalog
from streams.experiments.part import Part
from streams.experiments.profiles import Profile
from streams.incidents.report import Figures
from streams.names import folded
from streams.state.pages import Dirty, SavedTable, saved_objects

MOST_IN_FORCE, _MOST_PAST = 200, 50  # of one experiment


class RefusedError(Exception):
    """A command cannot be carried out, and has changed nothing."""

    def __init__(self, reason: str, *, missing: bool = False) -> None:
        super().__init__(reason)
        self.missing = missing  # it names something that does not exist


class Start(msgspec.Struct, frozen=True, tag=True):
    experiment: str
    arm: str | None
    kind: OverrideKind
    share: Share | None = None  # of a bound
    seconds: float | None = None
    reason: str = ""


class End(msgspec.Struct, frozen=True, tag=True):
    experiment: str
    arm: str | None
    reason: str = ""


class Show(msgspec.Struct, frozen=True, tag=True):
    experiment: str


Command: TypeAlias = Start | End | Show

_SHARES: Mapping[OverrideKind, Share] = {"drain": Share(max=0.0), "pin": Share(min=1.0)}


class Override(msgspec.Struct, frozen=True):
    id: str
    arm: str | None  # None for a mute, as is `share`
    kind: OverrideKind
    share: Share | None
    reason: str
    started_at: float
    until: float | None
    ended_at: float | None = None


class Answer(msgspec.Struct):
    """To a command: the experiment's overrides after it, or else a problem."""

    overrides: list[Override] = []
    status: int = 200  # as in HTTP
    problem: str = ""


class _State(msgspec.Struct):
    in_force: list[Override] = []
    past: list[Override] = []  # in the order in which they ended
    held: HeldPages = msgspec.field(default_factory=HeldPages)
    has_shares: bool = False  # in the settings, when those were last applied
    released_at: float | None = None  # when a bound last ended

    @property
    def is_active(self) -> bool:
        return bool(self.in_force or self.held)


class Overrides(Part):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._dirty = catalog, Dirty()
        self._states: dict[int, _State] = {}  # by experiment
        self._active: set[int] = set()  # those with an override in force or a page held
        self._released: set[int] = set()  # from their `shares`, at a time yet to be noted
        self._unchecked: set[int] = set()  # those that may have no arm left in service

    # For readers.

    def of(self, experiment: int) -> list[Override]:
        """Return the recent ones and those in force, the oldest first."""
        state = self._states.get(experiment)
        return sorted(state.past + state.in_force, key=lambda o: o.started_at) if state else []

    def in_force(self) -> list[tuple[int, Override]]:
        return [(each, own) for each in self._active for own in self._states[each].in_force]

    def unannounced(self) -> set[str]:
        """Name the open incidents whose opening a mute has held back."""
        return {name for each in self._active for name in self._states[each].held.unannounced()}

    def shares(self, experiment: int) -> dict[int, Share]:
        """Return the bounds that apply now, by the slot of each arm in service that has any."""
        profile = self._catalog.profile(experiment)
        if experiment not in self._active and not profile.settings.shares:
            return {}
        return self._shares(experiment, profile, self._in_force(experiment))

    def unbounded_for(self, experiment: int, now: float) -> float:
        """Return the seconds since the experiment last had a bound, which is 0 while it has one."""
        if (state := self._states.get(experiment)) is None:
            return math.inf
        if state.has_shares or experiment in self._released or any(o.arm for o in state.in_force):
            return 0.0
        return math.inf if state.released_at is None else max(now - state.released_at, 0.0)

    def spares(self, experiment: int, idle: list[int], since: float) -> set[int]:
        """Return those of the idle arms that an override since then has concerned."""
        recent = [o for o in self.of(experiment) if o.ended_at is None or o.ended_at > since]
        pinned = any(each.share and each.share.min == 1.0 for each in recent)
        # The overrides would go with the experiment's last arm.
        if pinned or (recent and len(idle) == len(self._catalog.members[experiment])):
            return set(idle)
        named = {self._catalog.find_arm(experiment, each.arm) for each in recent if each.arm}
        return {slot for slot in idle if slot in named}

    # For the engine.

    def start(self, experiment: int, command: Start, now: float) -> list[Event]:
        arm = self._arm_name(experiment, command.arm)
        share = _SHARES.get(command.kind, command.share)
        name, profile = self._name(experiment), self._catalog.profile(experiment)
        if arm is not None and share and share.max > 0.0 and profile.retires(arm):
            raise RefusedError(f"{arm!r} is retired in the settings, so it can have no traffic")
        until = None if command.seconds is None else now + command.seconds
        identity = event_id("override", name, arm, command.kind, now)
        new = Override(identity, arm, command.kind, share, command.reason, now, until)
        old = self._find(experiment, arm)
        kept = [each for each in self._in_force(experiment) if each is not old]
        if len(kept) >= MOST_IN_FORCE:
            raise RefusedError(f"{MOST_IN_FORCE} overrides are in force; use `shares` or `retired`")
        if arm is not None and (problem := self._conflict(experiment, profile, [*kept, new])):
            raise RefusedError(f"with this {command.kind}, {problem}")
        events = [self._end(experiment, old, now, "replaced", command.reason)] if old else []
        self._state(experiment).in_force.append(new)
        self._changed(experiment)
        started = OverrideStarted(
            id=identity, until=None if until is None else moment(until), **_told(name, new, now)
        )
        return [*events, started]

    def end(self, experiment: int, command: End, now: float) -> list[Event]:
        """It is never refused for the bounds that remain, since an expiry could not be either."""
        arm = self._arm_name(experiment, command.arm)
        if (override := self._find(experiment, arm)) is None:
            lack = "it is not muted" if arm is None else f"{arm!r} has no override"
            others = ", ".join(repr(o.arm) for o in self._in_force(experiment) if o.arm)
            hint = f"; the arms with an override are {others}" if others else ""
            raise RefusedError(lack + hint, missing=True)
        return [self._end(experiment, override, now, "restored", command.reason)]

    def expire(self, now: float) -> Iterator[tuple[int, OverrideEnded]]:
        while self._released:
            experiment = self._released.pop()
            self._state(experiment).released_at = now
            self._dirty.add(experiment)
        for experiment, override in self.in_force():
            if override.until is not None and override.until <= now:
                yield experiment, self._end(experiment, override, override.until, "expired", "")
        while self._unchecked:
            experiment = self._unchecked.pop()
            if last := self._closing_the_last_arm(experiment):
                note = "no other arm is left in service"
                yield experiment, self._end(experiment, last, now, "restored", note)

    def _closing_the_last_arm(self, experiment: int) -> Override | None:
        """If no arm may have traffic, return the newest override that takes away all of one's."""
        profile, shares = self._catalog.profile(experiment), self.shares(experiment)
        closed = {slot for slot, share in shares.items() if share.max == 0.0}
        members = self._catalog.members.get(experiment, {}) if closed else {}
        if any(slot not in closed and not profile.retires(arm) for arm, slot in members.items()):
            return None
        newest_first = reversed(self._in_force(experiment))
        return next((each for each in newest_first if members.get(each.arm or "") in closed), None)

    def hold(self, events: Sequence[Event]) -> list[Event]:
        """Keep back the pages of muted experiments, and return the events that may leave."""
        if not self._active:
            return list(events)
        return [event for event in events if self._may_leave(event)]

    def release(self, trouble: Callable[[int, str], Figures | None]) -> list[Event]:
        """Return the held pages of experiments that are no longer muted."""
        pages: list[Event] = []
        for experiment in list(self._active):
            held = self._states[experiment].held
            if held and not self._find(experiment, None):
                due = held.release(partial(trouble, experiment))
                if due:
                    self._changed(experiment)
                pages += due
        return pages

    def check(self, experiment: int, profile: Profile) -> str | None:
        """Only a conflict that the new settings bring about is held against them."""
        in_force, old = self._in_force(experiment), self._catalog.profile(experiment)
        problem = self._conflict(experiment, profile, in_force)
        if problem and not self._conflict(experiment, old, in_force):
            return f"in {self._name(experiment)!r}, with the overrides in force, {problem}"
        return None

    def configure(self, experiment: int) -> Sequence[Event]:
        if experiment in self._active:
            self._unchecked.add(experiment)
        has_shares = bool(self._catalog.profile(experiment).settings.shares)
        if has_shares != (experiment in self._states and self._states[experiment].has_shares):
            self._state(experiment).has_shares = has_shares
            if not has_shares:
                self._released.add(experiment)
            self._dirty.add(experiment)
        return ()

    def drained(self, experiment: int) -> set[int]:
        names = (o.arm for o in self._in_force(experiment) if o.kind == "drain" and o.arm)
        slots = (self._catalog.find_arm(experiment, name) for name in names)
        return {slot for slot in slots if slot is not None}

    def close_arms(self, experiment: int, arms: Sequence[int]) -> Sequence[Event]:
        if experiment in self._states and len(arms) == len(self._catalog.members[experiment]):
            self._load(experiment, None)
            self._released.discard(experiment)
            self._unchecked.discard(experiment)
            self._dirty.add(experiment)
        return ()

    def tables(self) -> Mapping[str, SavedTable]:
        return {"overrides": saved_objects(self._dirty, self._dump, self._load)}

    def _dump(self, experiment: int) -> bytes:
        return msgspec.json.encode(self._states.get(experiment))

    def _load(self, experiment: int, saved: Any) -> None:
        self._states.pop(experiment, None)
        self._active.discard(experiment)
        if state := saved and msgspec.json.decode(saved, type=_State | None):
            self._states[experiment] = state
            if state.is_active:
                self._active.add(experiment)

    def _name(self, experiment: int) -> str:
        return self._catalog.experiment_names[experiment]

    def _state(self, experiment: int) -> _State:
        return self._states.setdefault(experiment, _State())

    def _changed(self, experiment: int) -> None:
        state = self._states[experiment]
        (self._active.add if state.is_active else self._active.discard)(experiment)
        self._dirty.add(experiment)

    def _in_force(self, experiment: int) -> list[Override]:
        return self._states[experiment].in_force if experiment in self._active else []

    def _find(self, experiment: int, arm: str | None) -> Override | None:
        key = arm and folded(arm)
        return next(
            (o for o in self._in_force(experiment) if key == (o.arm and folded(o.arm))), None
        )

    def _arm_name(self, experiment: int, name: str | None) -> str | None:
        if name is None:
            return None
        if (slot := self._catalog.find_arm(experiment, name)) is None:
            raise RefusedError(self._catalog.no_such_arm(experiment, name), missing=True)
        return self._catalog.arm_names[slot]

    def _shares(
        self, experiment: int, profile: Profile, in_force: Sequence[Override]
    ) -> dict[int, Share]:
        catalog, shares = self._catalog, {}
        overriding = ((each.arm, each.share) for each in in_force if each.arm)
        for name, share in (*profile.settings.shares.items(), *overriding):
            slot = catalog.find_arm(experiment, name)
            if slot is not None and share and not profile.retires(catalog.arm_names[slot]):
                shares[slot] = share
        return shares

    def _conflict(
        self, experiment: int, profile: Profile, in_force: Sequence[Override]
    ) -> str | None:
        names, slots = self._catalog.arm_names, self._shares(experiment, profile, in_force)
        if not (shares := {names[slot]: share for slot, share in slots.items()}):
            return None
        arms = (*profile.listed, *self._catalog.members[experiment])
        return conflict(shares, any(a not in shares and not profile.retires(a) for a in arms))

    def _end(
        self, experiment: int, override: Override, now: float, ending: Ending, note: str
    ) -> OverrideEnded:
        state = self._states[experiment]
        state.in_force.remove(override)
        state.past = [*state.past, replace(override, ended_at=now)][-_MOST_PAST:]
        if override.arm is not None:
            state.released_at = now
            self._unchecked.add(experiment)
        self._changed(experiment)
        told = _told(self._name(experiment), override, now)
        return OverrideEnded(id=event_id("ended", override.id), ending=ending, note=note, **told)

    def _may_leave(self, event: Event) -> bool:
        if not isinstance(event, PagingEvent | IncidentResolved):
            return True
        experiment = self._catalog.slot_of.get(event.experiment)
        if experiment is None or experiment not in self._active:
            return True
        held = self._states[experiment].held
        if isinstance(event, IncidentResolved):
            drained = {self._catalog.arm_names[slot] for slot in self.drained(experiment)}
            leaves = held.pass_resolution(event, drained)
        else:
            leaves = held.pass_page(event, muted=self._find(experiment, None) is not None)
        self._changed(experiment)
        return leaves


def _told(experiment: str, override: Override, now: float) -> dict[str, Any]:
    """Return the fields that both of an override's events have."""
    return {
        "experiment": experiment,
        "override": override.id,
        "arm": override.arm,
        "kind": override.kind,
        "min": override.share and override.share.min,
        "max": override.share and override.share.max,
        "reason": override.reason,
        "at": moment(now),
    }
