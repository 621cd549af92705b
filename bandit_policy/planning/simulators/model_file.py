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

    def targets(self) -> list[str]:
        """Return the states that can come next."""
        failure, success = self.outcomes()
        possible = [*failure.items()] * (self.reward != 1) + [*success.items()] * (self.reward != 0)
        return [name for name, chance in possible if chance > 0]


class State(Struct, forbid_unknown_fields=True):
    actions: dict[str, Any] = {}  # `Action`s once checked
    player: Literal["max", "min"] = "max"


class Document(Struct, forbid_unknown_fields=True):
    discount: _Share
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
    if document.discount == 1 and (endless := _endless_move(document)):
        raise PlanningError(
            f"`discount` is 1, so every episode must end, but {endless} can be chosen for ever: "
            "give it a chance to end, or lower `discount`"
        )
    return document


def _reachable(document: Document) -> dict[str, list[tuple[str, str]]]:
    """Return the states that an episode can pass, each with the states and actions before it."""
    queue, sources = [document.start], {document.start: list[tuple[str, str]]()}
    for name in queue:
        for label, action in document.states[name].actions.items():
            for target in action.targets():
                if target not in sources:
                    queue.append(target)
                sources.setdefault(target, []).append((name, label))
    return sources


def _endless_move(document: Document) -> str | None:
    """Name a move that can be reached, and from which some choice of actions never ends."""
    sources = _reachable(document)
    moves = {name: dict(document.states[name].actions) for name in sources}
    # Work back from the ends: a state is sure to end if each of its moves can lead to one that is.
    ending = [name for name in moves if not moves[name]]
    for target in ending:
        for name, label in sources[target]:
            if moves[name].pop(label, None) and not moves[name]:
                ending.append(name)
    if len(ending) == len(moves):
        return None
    # The moves that are left lead only to each other, so following them comes to a loop.
    name, passed = next(name for name in moves if moves[name]), set()
    while name not in passed:
        passed.add(name)
        name = next(iter(moves[name].values())).targets()[0]
    return f"state {name!r}, action {next(iter(moves[name]))!r}"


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
