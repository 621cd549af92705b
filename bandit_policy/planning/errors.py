"""The one failure that planning reports."""


class PlanningError(ValueError):
    """A model, a simulator or a setting is wrong. The message names the place and the reason."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise PlanningError(message)
