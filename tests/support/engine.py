"""Feeding an engine by hand."""

import tomllib

import msgspec
import numpy as np

from streams.batch import Batch
from streams.config.settings import Settings
from streams.engine.engine import Engine
from streams.engine.view import EngineView


def engine_for(config="", isolate=False):
    return Engine(msgspec.convert(tomllib.loads(config), Settings), isolate=isolate)


def arms_of(engine, experiment="e"):
    return EngineView(engine).detail(experiment).arms.names


def figures_of(engine, experiment="e"):
    detail = EngineView(engine).detail(experiment)
    return detail.figures(np.arange(len(detail.arms.names)))


def batch_of(arms, rewards, *, experiments="e", trials=1, times=np.nan, propensity=None, ids=None):
    """Each argument is a column, or one value for every row."""
    rewards = np.asarray(rewards, float)

    def column(values, kind=float):
        return np.broadcast_to(values, rewards.shape).astype(kind)

    pairs = list(zip(column(experiments, str).tolist(), column(arms, str).tolist(), strict=True))
    keys = {pair: key for key, pair in enumerate(dict.fromkeys(pairs))}
    return Batch(
        list(keys),
        np.array([keys[pair] for pair in pairs], np.int64),
        column(trials),
        rewards,
        column(times),
        np.arange(len(rewards)),
        None if propensity is None else column(propensity),
        id=None if ids is None else column(ids, np.int64),
    )


def cut(batch, edges):
    """Yield the batch in pieces."""
    for rows in np.split(np.arange(len(batch)), edges):
        columns = batch.key, batch.trials, batch.reward, batch.time, batch.origin, batch.propensity
        columns += batch.point, batch.id
        yield Batch(batch.names, *(None if c is None else c[rows] for c in columns))


def eventful(seed, size=30_000, experiments=("x", "y", "z"), arms=5):
    """A mixed stream in which arms join late, fall and recover."""
    random = np.random.default_rng(seed)
    experiment = random.integers(0, len(experiments), size)
    arm = random.integers(0, np.linspace(2, arms + 0.9, size).astype(int))
    means = random.choice([0.9, 0.9, 0.85, 0.3], (len(experiments), arms, 8))
    rewards = random.random(size) < means[experiment, arm, np.arange(size) * 8 // size]
    return batch_of(
        np.char.add("arm-", arm.astype(str)),
        rewards,
        experiments=np.array(experiments)[experiment],
        times=1.7e9 + 20.0 * np.arange(size),
        propensity=0.25,
    )
