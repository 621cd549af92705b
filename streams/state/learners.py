"""The saved form of a backend that learns, and what becomes of it under other settings."""

import logging
from typing import Any

import msgspec

from bandit_policy.backend import Verdict
from detector.compiled import Ints
from streams.engine.engine import Engine
from streams.engine.steering import verdict_event
from streams.events import Event

log = logging.getLogger(__name__)


class _Saved(msgspec.Struct):
    policy: str
    options: bytes  # as JSON, to be compared
    arms: int
    verdict: Verdict | None
    verdicts: int
    state: dict[str, Any]


def dump(engine: Engine, experiments: Ints) -> list[_Saved | None]:
    return [_dump(engine, experiment) for experiment in experiments.tolist()]


def _dump(engine: Engine, experiment: int) -> _Saved | None:
    with engine.lock:  # a reader may be inside the backend
        if (learner := engine.steering.learners.get(experiment)) is None:
            return None
        progress = learner.arms, learner.verdict, learner.verdicts
        policy, options = _policy(engine, experiment)
        return _Saved(policy, options, *progress, learner.backend.save())


def load(engine: Engine, experiment: int, entry: Any) -> list[Event]:
    """Return the withdrawal of a verdict whose backend is gone."""
    saved, steering = msgspec.convert(entry, _Saved), engine.steering
    same = (saved.policy, saved.options) == _policy(engine, experiment)
    if same and (learner := steering.learner(experiment, saved.arms)):
        learner.verdict, learner.verdicts = saved.verdict, saved.verdicts
        learner.backend.load(saved.state)
        return []

    name, number = engine.roster.experiments[experiment], saved.verdicts + 1
    log.warning(
        "%r has another policy or other options now: its backend starts afresh, while its "
        "counts, detectors and incidents go on",
        name,
    )
    steering.touched.add(experiment)
    if learner := steering.learner(experiment):
        learner.verdicts = number
    if saved.verdict is None:
        return []
    return [verdict_event(name, saved.policy, number, saved.verdict._replace(withdrawn=True))]


def _policy(engine: Engine, experiment: int) -> tuple[str, bytes]:
    settings = engine.roster.profile(experiment).settings
    return settings.policy.lower(), msgspec.json.encode(settings.options, order="sorted")
