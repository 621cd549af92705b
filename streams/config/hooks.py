"""The `[hooks.NAME]` sections."""

from streams.config.section import Section


class Hook(Section, frozen=True):
    pass
