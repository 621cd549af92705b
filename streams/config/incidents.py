"""The `incidents` table of an experiment: what counts as materially worse."""

from streams.config.section import Section


class IncidentRules(Section, frozen=True):
    enabled: bool = True
