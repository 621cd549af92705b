"""Guesses flags from a survey.

Each field gets points for each role: for the words of its name, for the shape of its values, and
for being present. The reward is chosen first, then the arm among the events that have that reward,
then the kinds of event that have both, and the rest among those. What the user has given is kept.
"""

import math
import shlex
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streams.config.fields import MEANINGS, USUAL, Role
from streams.config.settings import Settings
from streams.decoding.masking import masked, words_of
from streams.decoding.mismatch import TIME_NAME
from streams.decoding.times import epoch_time
from streams.inspection import vocabulary as words
from streams.inspection.rewards import NO_FAILURES, Flags, Guess, rewards_of
from streams.inspection.survey import Field, Survey
from streams.inspection.vocabulary import name_points
from streams.names import folded

_REWARDS = 5  # that are followed up
_LEAST = -1.0  # points, of a reward that is worth naming
_SINGLE_ARM = Guess(1.0, {"single-arm": True}, ("No field looks like an arm.",))
_GIVEN = Guess(10.0, {})
_MOST_KINDS = 50
_YEAR_2000 = 946_684_800


class Plan(NamedTuple):
    """One reward, and what goes with it. In each list the best comes first."""

    reward: Guess
    arms: list[Guess]
    times: list[Guess]
    rest: Guess  # --each, --id, --where and --experiment

    @property
    def points(self) -> float:
        return self.reward.points + self.arms[0].points + self.rest.points


class Guesser:
    def __init__(self, survey: Survey, settings: Settings) -> None:
        self._survey, self._settings, self._given = survey, settings, settings.fields
        self._listed = {folded(v).lower() for m in MEANINGS for v in self._given.values(m)}
        self._rows = set(range(survey.events))
        for name, negated, values in self._given.conditions:
            found, listed = survey.find(name), {folded(value).lower() for value in values}
            have = found.values if found else {}
            self._rows = {r for r in self._rows if (have.get(r, "").lower() in listed) != negated}
        usable = (f for f in survey.fields.values() if _is_plain(f.name) and not f.is_secret)
        self._fields = _within(usable, self._rows, survey.events)
        self.rewards = self._rewards(self._fields, len(self._rows))

    def plans(self) -> Iterator[Plan]:
        for field, reward in self.rewards[:_REWARDS]:
            if plan := self._plan(field, reward):
                yield plan

    def _plan(self, field: Field, reward: Guess) -> Plan | None:
        may_lack = "" in (*reward.flags.get("success", ()), *self._listed)
        rows = self._rows if may_lack else self._rows & field.raw.keys()
        link = self._named("id") or self._link(field, reward)
        if link:  # a decision needs no reward, and its outcome no arm
            rows = rows | (self._rows & link.raw.keys())
        taken = {
            field.name,
            link and link.name,
            reward.flags.get("trials"),
            *self._given.roles["experiment"],
        }
        arms = self._arms([f for f in self._within(rows) if f.name not in taken], len(rows))
        if arm := self._named("arm") or self._survey.fields.get(arms[0].flags.get("arm", "")):
            joined = field.raw.keys() & link.raw.keys() if link else set()
            rows, taken = rows & (arm.raw.keys() | joined), taken | {arm.name}
        where, kept = self._where(rows, arm, field)
        fields = self._within(rows & kept)
        if where.flags:  # other kinds of event have other statuses
            again = [guess for f, guess in self._rewards(fields, len(kept)) if f.name == field.name]
            if not again:
                return None
            reward = again[0]
        others = [f for f in fields if f.name not in taken]
        experiment = self._experiment(others, len(rows & kept))
        each = {"each": self._survey.each} if self._survey.each != self._given.each else {}
        notes = (*where.notes, *self._own_errors(others))
        id = {"id": link.name} if link else {}
        if link:
            reward = reward._replace(notes=tuple(n for n in reward.notes if NO_FAILURES not in n))
            notes += (
                f"Events with one `{link.name}` are one decision. With no outcome, it fails.",
            )
        rest = Guess(where.points, {**each, **id, **where.flags, **experiment.flags}, notes)
        return Plan(reward, arms, self._times(others, len(rows & kept)), rest)

    def _link(self, field: Field, reward: Guess) -> Field | None:
        """Find the id that the steps of one decision share. Each has it about once."""
        pending = {*reward.flags.get("pending", ()), *self._given.values("pending")}
        first = {r for r in self._rows if r not in field.raw or field.values[r] in pending}
        later = self._rows - first
        if not first:  # a success may be told twice, as AUTHORIZED and then as CAPTURED
            successes = reward.flags.get("success") or self._given.values("success")
            first = {r for r in later if field.values[r] in successes[:1]}
            later = {r for r in later if field.values[r] in successes[1:]}
        best, most = None, max(0.5 * len(later), 2)
        for other in self._fields if first and later and self._given.id is None else ():
            steps = [(v, field.values.get(row)) for row, v in other.values.items() if row in first]
            if len(set(steps)) > 0.95 * len(steps) and _time_points(other) <= 0:
                ids = {value for value, _ in steps}
                joined = sum(value in ids for row, value in other.values.items() if row in later)
                points = joined * (1.1 if "id" in other.words else 1.0)  # an amount joins as well
                best, most = (other, points) if points > most else (best, most)
        return best

    def _within(self, rows: set[int]) -> list[Field]:
        return _within(self._fields, rows, len(self._rows))

    def _named(self, role: Role) -> Field | None:
        given = getattr(self._given, role)
        return self._survey.find(self._given.roles[role][0]) if given else None

    def _rewards(self, fields: list[Field], events: int) -> list[tuple[Field, Guess]]:
        """Each field with its best reading that agrees with what the user has said."""
        trials = [f for f in fields if name_points(f.words, words.TRIALS) > 2][:5]
        if self._given.trials:
            trials = list(filter(None, [self._named("trials")]))
        if self._given.reward:
            named = self._named("reward")
            own = [f for f in fields if named and f.name == named.name]
            fields = own or list(filter(None, [named]))
        best = []
        for field in fields:
            guesses = [self._agreed(field, guess) for guess in rewards_of(field, events, trials)]
            guesses.append(self._agreed(field, Guess(_LEAST - 1, {"reward": field.name})))
            guess = max(guesses, key=lambda guess: guess.points)
            if self._given.reward:
                best.append((field, guess._replace(points=_GIVEN.points)))
            elif guess.points > _LEAST:
                best.append((field, guess._replace(points=guess.points - _in_list(field))))
        return sorted(best, key=lambda pair: -pair[1].points)

    def _agreed(self, field: Field, guess: Guess) -> Guess:
        """Fit a guess to the values, range or direction that the user has given."""
        points, flags, notes = guess.points, dict(guess.flags), guess.notes
        given, sections = (
            self._given,
            [self._settings.defaults, *self._settings.experiments.values()],
        )
        is_mapped = "success" in flags
        if listed := self._listed:
            points += 6 if listed & {value.lower() for value in field.counts} else -2
            for meaning in flags.keys() & set(MEANINGS):
                unlisted = tuple(v for v in flags[meaning] if v.lower() not in listed)
                flags[meaning] = () if given.values(meaning) else unlisted  # type: ignore[arg-type]
        if given.values("success"):  # alone, it makes failures of all the rest
            flags, notes = {k: v for k, v in flags.items() if k in ("reward", "trials")}, ()
        if ranges := [section.range for section in sections if section.range]:
            middle = np.median(list(field.numbers.values()) or [math.nan])
            fits = len(field.counts) > 2 and any(low <= middle <= high for low, high in ranges)
            points += -10 if is_mapped else 4 * fits
            flags, notes = {k: v for k, v in flags.items() if k != "continuous"}, ()
        if any(section.continuous or section.judges for section in sections):
            points += -10 if is_mapped else 4 * ("continuous" in flags)
            flags, notes = {k: v for k, v in flags.items() if k != "continuous"}, ()
        if any(section.judges for section in sections):
            flags.pop("lower-is-better", None)
        if any(section.lower_is_better for section in sections):
            points += -10 if is_mapped else 3 * bool(flags.pop("lower-is-better", False))
            notes = ()
        if given.trials and "trials" not in flags:
            points -= 3
        values = [value for meaning in MEANINGS for value in flags.get(meaning, ())]
        points -= 20 * (not all(map(_is_plain, values)))
        return Guess(points, {flag: value for flag, value in flags.items() if value}, notes)

    def _arms(self, fields: list[Field], events: int) -> list[Guess]:
        if self._given.arm or self._given.single_arm:
            return [_GIVEN]
        guesses = _ranked("arm", fields, events, lambda f: _name_points(f, words.ARM))
        return sorted([*guesses[:4], _SINGLE_ARM], key=lambda guess: -guess.points)

    def _experiment(self, fields: list[Field], events: int) -> Guess:
        """Only a clear name is taken: one experiment is a safe start."""
        guesses = _ranked("experiment", fields, events, lambda f: _name_points(f, words.EXPERIMENT))
        clear = [g for g in guesses if g.points > 3 and not self._given.experiment]
        return clear[0] if clear else Guess(0, {})

    def _times(self, fields: list[Field], events: int) -> list[Guess]:
        if self._given.time:
            return [_GIVEN]
        guesses = [g for g in _ranked("time", fields, events, _time_points) if g.points > 0]
        # A time may be a list, as [2024, 3, 13, 9, 0] is.
        return [
            guess._replace(flags={"time": guess.flags["time"].removesuffix(".0")})
            for guess in guesses[:3]
        ]

    def _where(self, usable: set[int], arm: Field | None, reward: Field) -> tuple[Guess, set[int]]:
        """Find the field that tells the kinds of event apart, and the events that it keeps."""
        best, kept = Guess(0, {}), self._rows
        gain, conditioned = 0.0, {condition.field for condition in self._given.conditions}
        for field in self._fields:
            is_kind = bool(words.KIND_NAME.fullmatch(" ".join(field.words)))
            is_free = field.name not in conditioned and "=" not in field.name
            is_free &= bool(field.labels) or not _in_list(field)  # one item is no kind of event
            if not is_free or (arm and field.name == arm.name) or len(field.counts) > _MOST_KINDS:
                continue
            wanted = _wanted_kinds(field, usable, is_kind)
            if field.name == reward.name:  # the value map may not reach the other kinds
                wanted = [value for value in wanted if words.meaning_of(value)]
                wanted = list(field.counts) if wanted and not is_kind else wanted
            rows = {row for row, value in field.values.items() if value in wanted}
            noise, lost = len(self._rows - usable), len(usable - rows)
            removed = noise - len(rows - usable)
            if is_kind:  # it may leave out events that have the fields, if it names their kind
                fit = (removed + lost) * 1.5 if usable & field.raw.keys() >= usable else 0
            else:
                fit = removed if removed > 0.9 * noise > 0.05 * len(self._rows) and not lost else 0
            fit *= 1 + 0.01 * (field.name == "@topic") - 0.001 * len(wanted)
            subjects = {words.subject_of(value) for value in wanted}
            notes: tuple[str, ...] = ()
            if is_kind and len(subjects) > 1 and field.name != reward.name and len(wanted) < 9:
                notes = (
                    f"Events count whether `{field.name}` is {' or '.join(map(repr, wanted))}. If "
                    "some are not decisions, or tell of one twice, keep the others with --where.",
                )
            where = tuple(f"{field.name}={value}" for value in wanted)
            if field.name == reward.name:  # an outage may show as a new value, which must get in
                others = [*field.counts, *[""] * (len(field.raw) < len(self._rows))]
                where = tuple(f"{field.name}!={value}" for value in others if value not in wanted)
            if wanted and fit > gain and all(map(_is_plain, where)):
                best, kept, gain = Guess(0, {"where": where}, notes), rows, fit
            elif notes and not (best.flags or best.notes):
                best = Guess(0, {}, notes)
        return best, kept

    def _own_errors(self, fields: list[Field]) -> Iterator[str]:
        for field in fields:
            few = field.counts if len(field.counts) <= _MOST_KINDS else ()
            for value in [v for v in few if words.OWN_ERRORS & set(words_of(v))][:1]:
                yield (
                    f"`{field.name}` is at times {value!r}, which may be the customer's own error. "
                    "To leave those out, add --where " + shlex.quote(f"{field.name}!={value}") + "."
                )
                return


def _wanted_kinds(field: Field, usable: set[int], is_kind: bool) -> list[str]:
    """The values whose events mostly have an arm and a reward, but for refunds and the like."""
    good = Counter(value for row, value in field.values.items() if row in usable)
    wanted = [value for value, count in good.most_common() if 2 * count > field.counts[value]]
    main = [value for value in wanted if words.SIDE_EVENTS.isdisjoint(words_of(value))]
    return main if is_kind and main else wanted


def _ranked(
    flag: str, fields: list[Field], events: int, points: Callable[[Field], float]
) -> list[Guess]:
    guesses = [
        Guess(points(f) + math.log(len(f.raw) / events) - _in_list(f), {flag: f.name})
        for f in fields
    ]
    return sorted(guesses, key=lambda guess: -guess.points)


def _name_points(field: Field, weights: words.Weights) -> float:
    """For an arm or an experiment: a few values that come again and again, and are no outcomes."""
    distinct, present = len(field.counts), len(field.raw)
    points = name_points(field.words, weights)
    points += 2 - max(math.log(distinct / 20), 0) if distinct > 1 else -1.5
    points -= 8 * (distinct / present) * min(distinct / 20, 1)  # as ids are
    points -= {"text": 0, "integer": 1.5, "boolean": 3}.get(field.types[0], 6)
    if distinct <= _MOST_KINDS:
        points -= 3 * sum(bool(words.meaning_of(value)) for value in field.counts) / distinct
    return points - 2 * (len(next(iter(field.counts))) > 64)


def _time_points(field: Field) -> float:
    points = name_points(field.words, words.TIME) - 2 * (len(field.counts) == 1 < len(field.raw))
    if field.types[0] == "time":
        return points + 3
    if not field.numbers:
        return -math.inf
    middle = float(np.median(list(field.numbers.values())))
    if _YEAR_2000 < epoch_time(middle) < time.time() + 365 * 86_400:
        return points + (2.5 if points > 1 else -0.5)  # an id can be as large
    # Days, years and counts of seconds look like any number, so the name must say it.
    if field.name.endswith(".0"):
        return points if 1970 <= middle < 2100 else -math.inf
    is_date = middle >= 1700 and TIME_NAME.search(field.name) and "time" not in field.words
    return points - 1 if is_date or field.name == USUAL["time"] else -math.inf


def _in_list(field: Field) -> float:
    """A place in a list holds one item of many, and the first is the likeliest to be meant."""
    indices = [int(step) for step in field.name.split(".")[1:] if step.isdecimal()]
    return sum(0.5 + 0.2 * min(index, 5) for index in indices[: -1 if field.labels else None])


def _within(fields: Iterable[Field], rows: set[int], of: int) -> list[Field]:
    narrowed = fields if len(rows) == of else (field.within(rows) for field in fields)
    return [field for field in narrowed if field.raw]


def _is_plain(text: str) -> bool:
    """Whether it is fit to stand in a command."""
    return text.isprintable() and len(text) <= 200 and masked(text) == text


def combined(*guesses: Guess) -> Flags:
    return {flag: value for guess in guesses for flag, value in guess.flags.items()}
