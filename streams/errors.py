"""Failures that are reported in one sentence, without a traceback."""


class UsageError(Exception):
    """The command, the settings or the input is wrong. The process exits with 2."""


class FatalError(Exception):
    """Going on would lose or miscount events. The process exits with 1."""
