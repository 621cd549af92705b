"""What one experiment's notices mean for its incidents, and the events that they call for."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from detector.compiled import Bools, Floats, Ints, Table
from streams.events import Event, Resolution, event_id
from streams.experiments.catalog import Catalog
from streams.incidents import figures, wording
from streams.incidents.incident import TOGETHER, Incident, fitting, relapse_wait
from streams.incidents.report import SHOWN_TROUBLES, Figures, Report, Step
from streams.incidents.tables import (
    ACCEPTED,
    FELL,
    FINE,
    FLOOR,
    HOUR,
    OF_POOL,
    POOL,
    RECOVERED,
    STREAM,
    WENT_SILENT,
    WORSENED,
)
from streams.incidents.wording import Subject

# A recovered arm is not let go while it has this much evidence, in nats, of a new fall.
_DOUBT = 4.0
# The pool's fall is put down to the arms that have this much evidence of their own.
_OWN_EVIDENCE = 5.0
_DOUBT_POLL_SECONDS = 1.0  # a later row may end the doubt early


class Dispatcher:
    """Made for one moment, `now`. It changes `incidents`, which are open and the oldest first."""

    def __init__(
        self,
        catalog: Catalog,
        arms: Table,
        experiments: Table,
        experiment: int,
        incidents: list[Incident],
        wall_time: float,
    ) -> None:
        self._catalog, self._arms, self._experiment = catalog, arms, experiment
        self._row, self._incidents = experiments[experiment], incidents
        self._name = catalog.experiment_names[experiment]
        self._scale = catalog.profile(experiment).scale
        self._wall_time = wall_time  # the caller's clock
        # Event time lags a little, and what a drain has ended must not be dated before the drain.
        self._drained_at = -math.inf
        self._framed = bool(self._row["frame"]["unit"])
        self.changed: list[int] = []  # the arms whose rows it has written to
        self.resolved: list[Report] = []

    def take(self, slot: int, kind: int, now: float) -> None:
        incident = next((each for each in self._incidents if slot in each.members), None)
        if kind not in (RECOVERED, ACCEPTED):
            self._join(incident, slot, kind, now)
        elif incident and kind == ACCEPTED:
            self._release(incident, slot, wording.acceptance(self._subject(slot)), "accepted")
        elif incident:
            incident.members[slot] = until = self._wait(incident, slot, now)
            self._wake_by(until)
            self._note(
                incident, now, "recovering", self._said(wording.recovery(self._subject(slot)))
            )

    def dismiss(self, slots: set[int], drained: set[int]) -> None:
        """Let go of what is no longer watched, so that no incident looks at those slots again."""
        for incident in self._incidents:
            incident.blamed = {slot: None for slot in incident.blamed if slot not in slots}
            for slot in [slot for slot in incident.members if slot in slots]:
                subject = self._subject(slot)
                if slot in drained and self._wall_time < self._row["clock"]["now"] + HOUR:
                    self._drained_at = self._wall_time
                ending = wording.departure(subject, slot in drained)
                self._release(incident, slot, ending, "drained" if slot in drained else "accepted")
                if slot != STREAM:
                    subject.series["state"], subject.series["evidence"] = FINE, 0.0

    def events(self, now: float) -> Iterator[Event]:
        """Yield the openings, updates and resolutions that are due."""
        if now < self._row["wake"]:
            return
        at = max(now, self._drained_at) if self._row["clock"]["timed"] else math.nan
        in_doubt = now < self._row["doubt_until"]
        for incident in list(self._incidents):
            if self._row["wake"] == -math.inf:
                incident.set_back(now)
            self._release_recovered(incident, now)
            if not incident.members:
                self._incidents.remove(incident)
                self._row["resolved"] = (
                    incident.relapse_of or incident.opened or incident.joined,
                    now,
                )
                if incident.notices:  # or else it was over before it could be told
                    yield self._resolution(incident, at)
            elif now >= incident.update_at if incident.notices else not in_doubt:
                yield from self._notice(incident, now, at)
        self._row["wake"] = min((each.next_due() for each in self._incidents), default=math.inf)
        if in_doubt and not all(each.notices for each in self._incidents):
            self._wake_by(now + _DOUBT_POLL_SECONDS)

    def report(self, incident: Incident) -> Report:
        """Describe an open incident as it stands. This changes nothing."""
        with np.errstate(all="ignore"):  # older state can lack some of the counts
            return figures.report(incident, self._name, self._standing(incident))

    def _standing(self, incident: Incident) -> Figures:
        now = float(self._row["clock"]["now"])
        if troubled := incident.troubled:
            lead = self._subject(STREAM if STREAM in troubled else self._costliest(troubled)[0])
            return self._figures(incident, *self._describe(incident, lead, now, wording.standing))
        slots = self._costliest(list(incident.members))
        clauses = [wording.recovery(self._subject(slot)) for slot in slots[:3]]
        clauses.append("the incident stays open until that has lasted")
        clauses += wording.cost(self._cost(incident), self._scale, self._framed)
        return self._figures(
            incident, list(incident.affected), wording.sentence(self._name, clauses)
        )

    def _figures(self, incident: Incident, names: list[str], summary: str) -> Figures:
        slots = self._costliest(incident.troubled)
        slots += self._costliest([s for s, until in incident.members.items() if until is not None])
        troubles = [figures.trouble(incident, self._subject(s)) for s in slots[:SHOWN_TROUBLES]]
        cost = figures.cost(self._cost(incident), self._scale)
        return Figures(summary, names, cost, troubles, self._scale.is_share and not self._framed)

    def _costliest(self, slots: list[int]) -> list[int]:
        """The pool and the stream come first."""
        costs = np.where(
            np.less(slots, 0),
            np.inf,
            self._arms["series"]["cost"][np.maximum(slots, 0).astype(int)],
        )
        return [slots[i] for i in np.argsort(-costs, kind="stable")[:SHOWN_TROUBLES].tolist()]

    def _said(self, clause: str) -> str:
        return wording.sentence(self._name, [clause])

    def _note(self, incident: Incident, now: float, step: Step, summary: str) -> None:
        if incident.notices:
            at = max(now, self._drained_at) if self._row["clock"]["timed"] else self._wall_time
            incident.timeline.add(float(at), step, summary)

    def _wait(self, incident: Incident, slot: int, now: float) -> float:
        traffic, stride = self._row["traffic"], self._row["clock"]["stride"]
        began = traffic["stopped_at"] if slot == STREAM else self._subject(slot).series["began"]
        # An experiment that is minutes old, such as a trial run, need not wait half an hour.
        least = min(max((now - traffic["first_heard_at"]) / 6.0, 2.0 * stride), HOUR / 2.0)
        return relapse_wait(now, now - float(min(began, incident.relapse_of or began)), least)

    def _join(self, incident: Incident | None, slot: int, kind: int, now: float) -> None:
        """An old incident that stays open must not swallow a new outage."""
        silent = kind == WENT_SILENT
        relapse = incident is not None and silent == (slot in incident.silent)
        pooled = (
            e for e in self._incidents if e.members.get(POOL, 0.0) is None and slot in e.blamed
        )
        if (incident := incident or next(pooled, None)) is None:
            recent = self._incidents and now - self._incidents[-1].joined <= TOGETHER
            incident = self._incidents[-1] if recent else self._open(now)
            incident.joined = now
        told = relapse or (kind == FELL and self._is_told_by_pool(incident, slot))
        news = kind == WORSENED or not told or not incident.notices
        if slot in (POOL, STREAM) and kind != WORSENED and not relapse:
            known = {*incident.blamed, *incident.members}
            blamed = self._blamed(slot)
            news = slot == STREAM or not known.issuperset(blamed) or not incident.notices
            incident.blamed = dict.fromkeys(blamed)
        if incident.members.get(slot) is not None and not news:
            relapsed = wording.standing(self._subject(slot), now)
            self._note(incident, now, "relapsed", self._said(relapsed))
        incident.members[slot] = None
        (incident.silent.add if silent else incident.silent.discard)(slot)
        if news:
            incident.news = slot
            self._wake_by(incident.update_at if incident.notices else now)

    def _open(self, now: float) -> Incident:
        row = self._row
        row["incidents"] += 1
        identity = self._name, int(row["incidents"]), int(row["traffic"]["rows"]), now
        opened = now if row["clock"]["timed"] else None
        self._incidents.append(
            Incident(id=event_id("incident", *identity), opened=opened, joined=now)
        )
        if 0.0 <= now - row["resolved"]["at"] <= HOUR:
            self._incidents[-1].relapse_of = float(row["resolved"]["began"])
        return self._incidents[-1]

    def _is_told_by_pool(self, incident: Incident, slot: int) -> bool:
        """Whether the pool's notice named this arm, and it is not much worse than was said."""
        if slot < 0 or incident.members.get(POOL, 0.0) is not None or slot not in incident.blamed:
            return False
        own, pool = self._arms[slot]["series"]["trouble"], self._row["pool"]["trouble"]
        left = (own["total"] + 2.0) / (own["expected"] + 2.0)
        return bool(left >= 0.4 * pool["total"] / (pool["expected"] + 1e-9))

    def _blamed(self, slot: int) -> list[int]:
        """Return the arms behind a trouble of the pool or the stream, the busiest first."""
        slots: Ints = self._catalog.slots(self._experiment)
        arms = self._arms[slots]
        rows = (arms["traffic"]["recent"] + arms["traffic"]["fresh"]) * ~arms["muted"]
        if slot == POOL:
            rows *= arms["series"]["state"] == FINE
            rows *= self._share_the_fall(arms["series"], rows / max(rows.sum(), 1e-9))
        return list(slots[np.argsort(-rows, kind="stable")[: np.count_nonzero(rows)]].tolist())

    def _share_the_fall(self, series: Table, shares: Floats) -> Bools:
        """Which arms show the pool's fall themselves. If none has the traffic to, all are named."""
        if self._row["pool"]["evidence"].max() * shares.max() < _OWN_EVIDENCE / 3.0:
            return shares > 0.0
        successes, failures = series["residual"]["successes"], series["residual"]["failures"]
        evidence = series["evidence"].max(axis=1) * (shares > 0.0)
        shown: Bools = evidence >= min(_OWN_EVIDENCE, evidence.max())
        shown |= failures - successes > 3.0 * np.sqrt(failures + successes)
        return shown

    def _release_recovered(self, incident: Incident, now: float) -> None:
        for slot, until in list(incident.members.items()):
            if until is None or now < until:
                continue
            subject = self._subject(slot)
            if slot != STREAM and subject.series["recovering"] and self._is_in_doubt(subject):
                incident.members[slot] = relapse_wait(now, (now - subject.series["began"]) / 16)
            else:
                self._release(incident, slot, wording.recovery(subject), "recovered")

    def _is_in_doubt(self, subject: Subject) -> bool:
        rebound, usual = subject.series["rebound"], self._row["usual_surprise"]
        if rebound["total"] < self._row["rules"]["floor"] * rebound["trials"]:
            return True
        usual = usual[OF_POOL] if subject.slot == POOL else np.append(usual[:FLOOR], 0.0)
        return bool((subject.series["evidence"] >= _DOUBT + 2.0 * usual).any())

    def _release(self, incident: Incident, slot: int, ending: str, reason: Resolution) -> None:
        subject = self._subject(slot)
        del incident.members[slot]
        incident.end(subject.name, ending, reason)
        if reason != "recovered" and incident.members:  # the last one's ending is in the resolution
            self._note(incident, self._row["clock"]["now"], "ended", self._said(ending))
        if slot != STREAM:
            incident.cost += float(subject.series["cost"])
            subject.series["cost"], subject.series["recovering"] = 0.0, False
        if slot >= 0:
            incident.add_affected([subject.name])
            self.changed.append(slot)
        if not incident.members:
            self._wake_by(-math.inf)

    def _notice(self, incident: Incident, now: float, at: float) -> Iterator[Event]:
        troubled = incident.troubled
        if not troubled:
            incident.news = None
            return
        lead = self._subject(incident.news if incident.news in troubled else troubled[-1])
        names, summary = self._describe(incident, lead, now, wording.trouble)
        if incident.notices and (names, summary) == (incident.arms, incident.summary):
            incident.news = None
            return
        if opens := not incident.notices:
            incident.opening = self._figures(incident, names, summary)
        event = incident.notice(self._name, names, summary, now, at)
        self._note(incident, now, "opened" if opens else "updated", summary)
        yield event

    def _describe(
        self, incident: Incident, lead: Subject, now: float, word: Callable[[Subject, float], str]
    ) -> tuple[list[str], str]:
        """Return the arms in trouble, and a sentence that starts with `lead`."""
        troubled = incident.troubled
        slots = [lead.slot, *troubled, *(incident.blamed if min(troubled) < 0 else ())]
        names = [self._catalog.arm_names[slot] for slot in dict.fromkeys(slots) if slot >= 0]
        clauses, span = [word(lead, now)], " so far"
        if lead.slot >= 0:
            earlier = sorted(incident.affected.keys() - names)
            clauses += wording.others("also in trouble", names[1:])
            clauses += wording.others("affected earlier", earlier)
            if len(clauses) > 1:  # the cost is not that of the first arm alone
                span = " in the whole incident so far"
        elif lead.slot == POOL:
            clauses += wording.others("in trouble", names)
        else:
            fallen = [self._catalog.arm_names[slot] for slot in troubled if slot >= 0]
            clauses += wording.others("also in trouble", fallen)
        clauses += wording.cost(self._cost(incident), self._scale, self._framed, span)
        return fitting(names), wording.sentence(self._name, clauses)

    def _resolution(self, incident: Incident, at: float) -> Event:
        clauses = list(dict.fromkeys(incident.endings.values()))
        if not incident.blamed:
            rest = [name for name in incident.affected if name not in incident.endings]
            clauses += wording.others("also affected", rest)
        clauses += wording.cost(incident.cost, self._scale, self._framed)
        if incident.opened is not None and not math.isnan(at):
            at = max(at, incident.opened)
            clauses.append(f"the incident was open for {wording.duration(at - incident.opened)}")
        summary = wording.sentence(self._name, clauses)
        self._note(incident, at, "resolved", summary)
        last = self._figures(incident, list(incident.affected), summary)
        self.resolved.append(figures.report(incident, self._name, last))
        return incident.resolution(self._name, summary, at)

    def _cost(self, incident: Incident) -> float:
        arms = self._arms["series"]["cost"][[slot for slot in incident.members if slot >= 0]].sum()
        return float(incident.cost + arms + self._row["pool"]["cost"] * (POOL in incident.members))

    def _wake_by(self, time: float) -> None:
        self._row["wake"] = min(self._row["wake"], time)

    def _subject(self, slot: int) -> Subject:
        row = self._row
        if slot < 0:
            name = "the overall mean" if slot == POOL else ""
            return Subject(slot, name, row["pool"], None, row, self._scale)
        arm = self._arms[slot]
        name, early = self._catalog.arm_names[slot], bool(arm["counted_to"] >= row["clock"]["now"])
        return Subject(slot, name, arm["series"], arm["traffic"], row, self._scale, early)
