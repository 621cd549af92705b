"""The pages that a mute holds back in one experiment, and which of them are owed when it ends."""

from collections.abc import Callable, Set

import msgspec
from msgspec.structs import replace

from streams.events import Event, IncidentOpened, IncidentResolved, IncidentUpdated
from streams.incidents.incident import fitting
from streams.incidents.report import Figures


class HeldPages(msgspec.Struct):
    owed: dict[str, IncidentOpened | IncidentUpdated] = {}  # by incident
    # Falls that lasted until they were accepted, while their opening was held.
    accepted: list[IncidentOpened | IncidentResolved] = []

    def __bool__(self) -> bool:
        return bool(self.owed or self.accepted)

    def unannounced(self) -> list[str]:
        """Name the open incidents whose opening is held."""
        return [page.incident for page in self.owed.values() if isinstance(page, IncidentOpened)]

    def pass_page(self, page: IncidentOpened | IncidentUpdated, muted: bool) -> bool:
        """Return whether the page may leave, and hold it if not."""
        owed = self.owed.pop(page.incident, None)
        if owed is None and not muted:
            return True
        if isinstance(owed, IncidentOpened):  # the opening is to tell the latest news
            page = replace(owed, arms=page.arms, summary=page.summary)
        self.owed[page.incident] = page
        return False

    def pass_resolution(self, resolution: IncidentResolved, drained: Set[str]) -> bool:
        """Return whether it may leave, which it may not if nobody has heard of the incident."""
        owed = self.owed.pop(resolution.incident, None)
        if not isinstance(owed, IncidentOpened):
            return True
        if resolution.reason == "accepted" and not drained >= set(resolution.arms):
            self.accepted += [owed, resolution]
        return False

    def release(self, trouble: Callable[[str], Figures | None]) -> list[Event]:
        """Return the pages that are due, with the figures of now.

        An incident that only waits to resolve has no `trouble`, and owes no page.
        """
        pages: list[Event] = [*self.accepted]
        self.accepted = []
        for incident in list(self.owed):
            if now := trouble(incident):
                page = self.owed.pop(incident)
                pages.append(replace(page, arms=fitting(now.arms), summary=now.summary))
        return pages
