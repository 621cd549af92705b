"""Tries the best guesses on the sample, and keeps the first that reads it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches

from streams.batch import Reason
from streams.config.fields import MEANINGS, USUAL, Fields
from streams.config.settings import Settings
from streams.decoding.mismatch import measure_columns
from streams.errors import UsageError
from streams.inspection.guesses import Guesser, Plan, combined
from streams.inspection.reading import Reading, read
from streams.inspection.rewards import Flags, Guess
from streams.inspection.sample import Sample
from streams.inspection.survey import Survey
from streams.names import folded

_LISTS = 3  # that are tried for --each
_INDEX = re.compile(r"\.\d+(?=\.)")
_PLANS = 6  # that are tried on the sample
_SURE, _CLEAR_LEAD, _NEAR = 4.0, 1.0, 3.0  # points
_SPELLINGS = {"dates": "day-first", "decimal": "point"}  # for a file that does not tell
# These say nothing of the flags: no others would read such a message.
_UNREADABLE = (Reason.EMPTY, Reason.MALFORMED, Reason.TOO_LARGE)


@dataclass
class Suggestion:
    flags: Flags  # the user's own too
    reading: Reading
    unsure: list[str] = field(default_factory=list)  # the roles in doubt
    alternatives: list[Flags] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Inspection:
    sample: Sample
    survey: Survey
    present: Reading
    suggestion: Suggestion | None
    notes: list[str]


class Inspector:
    def __init__(
        self, sample: Sample, count: int, given: Flags, settings_of: Callable[[Flags], Settings]
    ) -> None:
        """`settings_of` gives the settings of a command line with those flags."""
        self._sample, self._count = sample, count
        self._given, self._settings_of, self._settings = given, settings_of, settings_of(given)

    def inspect(self) -> Inspection:
        present, surveys = self._read(self._given), list(self._surveys())
        plans = self._plans(*surveys)
        tried = []
        for plan, survey in plans[:_PLANS]:
            rivals = [other for other, its in plans if its is survey and other is not plan]
            if suggestion := self._tried(plan, rivals):
                tried.append((suggestion, survey))
                if _share_read(suggestion.reading) > 0.5:
                    break
        tried.sort(key=lambda pair: -_share_read(pair[0].reading))
        best, survey = tried[0] if tried else (None, surveys[0])
        notes = list(self._missing(survey))
        if best and (unseen := list(self._unseen(best, survey))):
            notes += unseen
            if self._settings.fields.success and _means(best.reading) == {0.0}:
                best = None  # the flags find no success
        if best is None and not notes:
            notes.append(self._why_none(survey))
        return Inspection(self._sample, survey, present, best, [*self._sample.notes, *notes])

    def _surveys(self) -> Iterator[Survey]:
        messages, each = self._sample.messages, self._settings.fields.each
        yield (whole := Survey(messages, each, self._count))
        for name in [] if each else whole.lists()[:_LISTS]:
            yield Survey(messages, name, self._count)

    def _plans(self, whole: Survey, *lists: Survey) -> list[tuple[Plan, Survey]]:
        """The best come first."""
        of_lists = [
            (plan, survey)
            for survey in lists
            for plan in Guesser(survey, self._settings).plans()
            # A list is one of events only if the reward is in its items.
            if plan.reward.flags["reward"] not in whole.fields
        ]
        # `items.0.clicked` reads one item of each list, where --each reads them all.
        in_items = {_INDEX.sub("", f"{s.each}.{p.reward.flags['reward']}") for p, s in of_lists}
        of_whole = [
            (plan, whole)
            for plan in Guesser(whole, self._settings).plans()
            if _INDEX.sub("", plan.reward.flags["reward"]) not in in_items
        ]
        return sorted(of_whole + of_lists, key=lambda pair: -pair[0].points)

    def _read(self, flags: Flags) -> Reading:
        return read(
            self._sample, self._settings_of(flags), flags.get("dates"), flags.get("decimal")
        )

    def _tried(self, plan: Plan, rivals: list[Plan]) -> Suggestion | None:
        """A time that cannot be read gives way to the next, and at last to none."""
        found = []
        for time in [*plan.times, Guess(0, {})]:
            guesses = plan.arms[0], plan.reward, time, plan.rest
            if suggestion := self._checked(combined(*guesses)):
                suggestion.notes += [note for guess in guesses for note in guess.notes]
                found.append(suggestion)
                if suggestion.reading.rejected[Reason.BAD_TIME] < 0.1 * suggestion.reading.accepted:
                    break
        if not found:
            return None
        suggestion = max(found, key=lambda each: each.reading.accepted)
        self._weigh(suggestion, "arm", plan.arms)
        self._weigh(suggestion, "reward", [plan.reward, *(rival.reward for rival in rivals)])
        self._remark(suggestion, plan)
        return suggestion

    def _checked(self, guessed: Flags) -> Suggestion | None:
        """Add the guessed flags to the user's, and return None unless they read something."""
        flags, notes = dict(self._given), []
        for flag, value in guessed.items():
            is_set = flag in USUAL and getattr(self._settings.fields, flag)
            if flag == "where":  # on a command line, it replaces the conditions of the file
                kept = self._settings.fields.where
                flags[flag] = (*([kept] if isinstance(kept, str) else kept), *value)
            elif not is_set and (flag, value) not in USUAL.items():
                flags.setdefault(flag, value)
        try:
            reading = self._read(flags)
            for flag, choice in _SPELLINGS.items():
                if f"--{flag} {choice}" in (reading.refusal or ""):
                    notes.append(f"Check --{flag}: {reading.refusal}.")
                    flags[flag] = choice
                    reading = self._read(flags)
        except UsageError:  # the guess is at odds with the user's settings
            return None
        return Suggestion(flags, reading, notes=notes) if reading.accepted else None

    def _weigh(self, suggestion: Suggestion, role: str, guesses: list[Guess]) -> None:
        """Say if the choice was close or weak, and name the near ones that read something too."""
        best, *others = guesses
        taken = {suggestion.flags.get(flag, USUAL[flag]) for flag in ("arm", "reward")}
        kept = {flag: value for flag, value in suggestion.flags.items() if flag not in best.flags}
        is_sure = best.points >= _SURE
        for guess in others[:3]:
            if guess.points > max(best.points - _NEAR, 0.5) and guess.flags.get(role) not in taken:
                other = self._checked({**kept, **guess.flags})
                if other and other.reading.arms != suggestion.reading.arms:
                    suggestion.alternatives.append(guess.flags)
                    is_sure &= best.points - guess.points >= _CLEAR_LEAD
        if not is_sure:
            suggestion.unsure.append(role)

    def _remark(self, suggestion: Suggestion, plan: Plan) -> None:
        reading, notes = suggestion.reading, suggestion.notes
        is_wide = measure_columns([message.value for message in self._sample.messages])
        is_plain = "reward" in suggestion.unsure and "trials" not in plan.reward.flags
        if is_wide and is_plain and "single-arm" in plan.arms[0].flags:
            notes.append(
                "If each column is an arm, this is a wide table, and these flags read one arm. "
                "For all of them, unpivot it to a row for each arm and time."
            )
        if _share_read(reading) < 0.9:
            notes.append("Many events are still rejected. If they are of other kinds, add --where.")
        if _means(reading) == {1.0}:
            notes.append("All rewards are the same. rearm must get the failures too, as events.")
        if _means(reading) == {0.0}:
            notes.append("All rewards are 0. Check the reward, and that both outcomes are events.")
        if reading.outcomes["conflicting"] > max(0.1 * reading.outcomes["repeated"], 2):
            notes.append(
                f"Many events with one `{reading.settings.fields.roles['id'][0]}` differ in their "
                "rewards, and only the first counts. If it is not final, move its value to "
                '--pending. If each event is a decision of its own, give --id "".'
            )
        if ".0." in (each := suggestion.flags.get("each", "")):
            notes.append(f"Of the lists on the way to `{each}`, only the first item is read.")

    def _missing(self, survey: Survey) -> Iterator[str]:
        """Say which of the user's own fields no event has."""
        fields = self._settings.fields
        for name, flag in fields.expected.items() if survey.fields else ():
            if not getattr(fields, flag.lstrip("-")) or survey.has(name):
                continue
            if name.removeprefix(f"{survey.each}.") in survey.empty:
                why = " An item that has the key takes no value from its message."
                why *= bool(survey.each)
                yield f"`{name}`, which {flag} names, is empty in every event of the sample.{why}"
            else:
                close = get_close_matches(name, survey.fields, 1)
                hint = f"Did you mean `{close[0]}`?" if close else "Leave it out to get a guess."
                yield f"No event of the sample has `{name}`, which {flag} names. {hint}"

    def _unseen(self, suggestion: Suggestion, survey: Survey) -> Iterator[str]:
        """Say which of the user's values of the reward no event has."""
        field = survey.find(suggestion.reading.settings.fields.roles["reward"][0])
        if field is None or field.is_secret:
            return
        seen = {value.lower(): value for value in field.counts}
        given = {m: self._settings.fields.values(m) for m in MEANINGS}
        unlisted = seen.keys() - {folded(v).lower() for values in given.values() for v in values}
        for meaning, values in given.items():
            for value in [v for v in values if v and folded(v).lower() not in seen]:
                close = get_close_matches(value.lower(), unlisted, 1, 0.75)
                hint = f" Did you mean {seen[close[0]]!r}?" if close else ""
                yield f"No event of the sample has {value!r} in `{field.name}` (--{meaning}).{hint}"

    def _why_none(self, survey: Survey) -> str:
        if not survey.fields:
            return "No message has fields." if self._sample.size else "There is nothing to read."
        defaults = self._settings.defaults
        if (
            self._settings.fields != Fields()
            or defaults.bounds != (0.0, 1.0)
            or defaults.lower_is_better
            or defaults.judges
        ):
            return "Nothing is read with what was given. Leave some of it out to get a guess."
        if rewards := Guesser(survey, self._settings).rewards:
            return (
                f"`{rewards[0][0].name}` looks like the reward, but no event has both an outcome "
                "and an arm. If outcomes share an id with their decisions, name it with --id."
            )
        return "No field looks like a reward. Name one with --reward, and perhaps --success."


def _share_read(reading: Reading) -> float:
    rejected = sum(n for reason, n in reading.rejected.items() if reason not in _UNREADABLE)
    return reading.accepted / (reading.accepted + rejected)


def _means(reading: Reading) -> set[float]:
    return {arm.mean for arm in reading.arms}
