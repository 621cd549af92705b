"""What each backend adds to ingest, and how that grows with arms and with experiments.

With `--each`, every backend has a row of its own.
"""

import sys
import time
from contextlib import closing

import numpy as np

from bandit_policy import registry
from streams.batch import Batch
from streams.config.experiment import ExperimentSettings
from streams.config.settings import Settings
from streams.engine.engine import Engine

SHAPES = [(10, 10), (10, 1000), (1000, 10)]  # experiments, and arms of each
BATCH, BATCHES = 16_000, 15
OPTIONS = {
    "murphy": {"threshold": 0.5},
    "smoothcruiser": {"model": "examples/planning/cascade.json"},
    "platypoos": {"model": "examples/planning/onboarding.json"},
    "stroquool": {"box": [0, 1]},
}


def nanoseconds(policy, experiments, arms):
    """The engine's CPU time for an event, with a checkpoint's records made at the end."""
    random = np.random.default_rng(0)
    names = [(f"e{e}", f"a{a}") for e in range(experiments) for a in range(arms)]
    settings = ExperimentSettings(policy=policy, options=OPTIONS.get(policy, {}))
    batches = []
    for number in range(2 * BATCHES):
        key, row = random.integers(len(names), size=BATCH), np.arange(BATCH)
        reward = (random.random(BATCH) < 0.7 + key % 10 / 50).astype(float)
        times, propensity = 1.7e9 + number + row / BATCH, np.full(BATCH, 1 / arms)
        batches.append(Batch(names, key, np.ones(BATCH), reward, times, row, propensity))
    with closing(Engine(Settings(defaults=settings))) as engine:
        for half in (batches[:BATCHES], batches[BATCHES:]):  # the first opens the arms
            started = time.process_time()
            for batch in half:
                engine.process(batch)
            engine.pending()
        return (time.process_time() - started) / (BATCH * BATCHES) * 1e9


def _row(name, costs):
    print(f"| {name} |", " | ".join(f"{cost:,.0f}" for cost in costs), "|", flush=True)


def main():
    print("| Backend |", " | ".join(f"{e:,} of {a:,}" for e, a in SHAPES), "|")
    print("|---" + "|--:" * len(SHAPES) + "|")
    costs = {name: [nanoseconds(name, *shape) for shape in SHAPES] for name in registry.names()}
    if "--each" in sys.argv:
        for name, own in costs.items():
            _row(f"`{name}`", own)
        return
    _row("The default", costs.pop(ExperimentSettings().policy))
    _row("Others, median", np.median(list(costs.values()), axis=0))
    _row("Others, slowest", np.max(list(costs.values()), axis=0))


if __name__ == "__main__":
    main()
