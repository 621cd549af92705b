"""The JSON form of a model, checked piece by piece so that an error can name its place."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from bandit_policy.planning.errors import PlanningError, require

MAX_FILE_BYTES = 32_000_000
MAX_PAYOFF = 1e12
_ROUNDING = 1e-3  # by which probabilities may miss 1

_Share = Annotated[float, Meta(ge=0, le=1)]
_Target = str | dict[str, _Share]
_Part = TypeVar("_Part")


class Action(Struct, forbid_unknown_fields=True):
    reward: _Share | Annotated[str, Meta(min_length=1)]
    payoff: Annotated[float, Meta(ge=-MAX_PAYOFF, le=MAX_PAYOFF)] = 1.0
    next: _Target | None = None
    success: _Target | None = None
    failure: _Target | None = None

    def outcomes(self) -> list[dict[str, float]]:
        """Return the chances of each next state after a failure, and after a success."""
        targets = (self.failure, self.success) if self.next is None else (self.next, self.next)
        return [{target: 1.0} if isinstance(target, str) else target or {} for target in targets]


class State(Struct, forbid_unknown_fields=True):
    actions: dict[str, Any] = {}  # `Action`s once checked
    player: Literal["max", "min"] = "max"


class Document(Struct, forbid_unknown_fields=True):
    discount: Annotated[float, Meta(ge=0, lt=1)]
    start: str
    states: dict[str, Any]  # `State`s once checked
    description: str = ""


def read_json(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        require(
            len(content) <= MAX_FILE_BYTES, f"a model may have {MAX_FILE_BYTES:,} bytes at most"
        )
        return json.loads(content, object_pairs_hook=_without_repeats)
    except OSError as error:
        raise PlanningError(f"cannot be read: {error.strerror}") from None
    except RecursionError:
        raise PlanningError("nested too deeply to be a model") from None
    except PlanningError:
        raise
    except ValueError as error:
        raise PlanningError(f"not valid JSON: {error}") from None


def checked(content: Any) -> Document:
    document = _convert(content, Document, "the model")
    document.states = {
        name: _convert(state, State, f"state {name!r}") for name, state in document.states.items()
    }
    for name, state in document.states.items():
        state.actions = {
            label: _checked_action(action, f"state {name!r}, action {label!r}", document.states)
            for label, action in state.actions.items()
        }
    start = document.states.get(document.start)
    require(start is not None, f"`start` is {document.start!r}, which is not one of `states`")
    require(bool(start and start.actions), f"the `start` state {document.start!r} has no actions")
    return document


def _checked_action(content: Any, place: str, states: Mapping[str, State]) -> Action:
    action = _convert(content, Action, place)
    keys = [key for key in ("failure", "success", "next") if getattr(action, key) is not None]
    require(
        keys in (["next"], ["failure", "success"]),
        f"{place}: give either `next`, or both `success` and `failure`",
    )
    for key, chances in zip(keys, action.outcomes(), strict=False):
        for name in chances:
            if name not in states:
                raise PlanningError(f"{place}: `{key}` names {name!r}, which is not a state")
        total = math.fsum(chances.values())
        if abs(total - 1) > _ROUNDING:
            raise PlanningError(f"{place}: the probabilities in `{key}` sum to {total:g}, not 1")
    return action


def _convert(content: Any, kind: type[_Part], place: str) -> _Part:
    try:
        return msgspec.convert(content, kind)
    except msgspec.ValidationError as error:
        raise PlanningError(f"{place}: {str(error).replace('`$.', '`')}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON lets a repeated key replace the first in silence, which would drop a state."""
    content = dict(pairs)
    if len(content) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise PlanningError(f"the key {key!r} stands twice in one object")
    return content
