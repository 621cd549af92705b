"""What keeping series costs: the engine with and without them, on the same events."""

import time

import numpy as np

from streams.batch import Batch
from streams.config.settings import Settings
from streams.engine.engine import Engine
from streams.trends.rings import CHUNK, CHUNKS

START = 1.7e9
BATCH, BATCHES = 10_000, 200
BATCHES_A_CHECKPOINT, RATE = 10, 100_000  # so a checkpoint each second


def run(experiments, arms):
    """Return the CPU seconds of ingest, and the bytes of checkpoints, without and with series."""
    names = [(f"e{e}", f"arm-{arm}") for e in range(experiments) for arm in range(arms)]
    engines = [Engine(Settings(), charted=charted) for charted in (False, True)]
    random, seconds, written = np.random.default_rng(0), np.zeros(2), np.zeros(2)
    rows, ones = np.arange(BATCH), np.ones(BATCH)
    warm = max(5 * len(names) // BATCH, BATCHES_A_CHECKPOINT)  # by then nearly every arm exists
    for number in range(warm + BATCHES):
        keys, rewards = random.integers(0, len(names), BATCH), random.random(BATCH) < 0.8
        times = START + (number * BATCH + rows) / RATE
        batch = Batch(names, keys, ones, rewards.astype(float), times, rows)
        for i in random.permutation(2):
            started = time.thread_time()
            engines[i].process(batch, times[-1])
            seconds[i] += (time.thread_time() - started) * (number >= warm)
            if (number + 1) % BATCHES_A_CHECKPOINT == 0:
                records = engines[i].pending().records.values()
                written[i] += sum(len(each or b"") for each in records) * (number >= warm)
    return seconds, written


def main():
    runs = [run(*shape) for shape in ((1, 4), (300, 4), (1, 100_000), (25_000, 4))]
    time_added, bytes_added = np.transpose([[x[1] / x[0] - 1 for x in each] for each in runs])
    most = Settings().limits.history_series * CHUNKS * CHUNK.itemsize
    print(
        f"Series add {min(time_added):.0%} to {max(time_added):.0%} to the engine's time, and up "
        f"to {max(bytes_added):.0%} to a checkpoint. They take at most {most / 1e6:.0f} MB."
    )


if __name__ == "__main__":
    main()
