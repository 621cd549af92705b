"""The detector beside river's ADWIN and focus-cpt, in CPU time per sample.

Each timing has a new detector and a stream that it has not seen, since a processor learns the
branches of a repeated one. The loops of single calls read no result, for ADWIN or for us.
"""

import importlib.util
import time
from statistics import median

import numpy as np
from river.drift import ADWIN

from detector import BernoulliGLR

KINDS = {
    "binary, mean 0.5": lambda random, size: (random.random(size) < 0.5).astype(float),
    "continuous, uniform": lambda random, size: random.random(size),
    "rare, mean 0.002": lambda random, size: (random.random(size) < 0.002).astype(float),
}


def nanoseconds(work, rewards):
    started = time.process_time()
    work(rewards)
    return (time.process_time() - started) / len(rewards) * 1e9


def one_at_a_time(kind):
    def work(rewards):
        detector = kind()
        for reward in rewards:
            detector.update(reward)

    return work


def as_a_batch(rewards):
    BernoulliGLR().update_many(rewards)


def focus(rewards):
    if not importlib.util.find_spec("focus_cpt"):
        return "not installed"
    from focus_cpt import focus_offline

    options = {"threshold": np.inf, "type": "univariate", "family": "bernoulli"}
    return f"{nanoseconds(lambda values: focus_offline(values, **options), rewards):,.0f}"


def compare(name, size, random, repeats=9):
    def draw():
        return KINDS[name](random, size)

    timings = [
        (
            nanoseconds(one_at_a_time(ADWIN), draw().tolist()),
            nanoseconds(one_at_a_time(BernoulliGLR), draw().tolist()),
            nanoseconds(as_a_batch, draw()),
        )
        for _ in range(repeats)
    ]
    adwin, single, batch = map(median, zip(*timings, strict=True))
    print(
        f"| {name} | {size:,} | {adwin:.0f} | {single:.0f} | {adwin / single:.2f} | {batch:.1f} | "
        f"{adwin / batch:.0f} | {focus(draw())} |",
        flush=True,
    )


def main():
    random = np.random.default_rng()
    one_at_a_time(BernoulliGLR)([0.0]), as_a_batch([0.0])  # load the kernels
    print("| Rewards | Samples | ADWIN | `update` | Ratio | `update_many` | Ratio | focus-cpt |")
    print("|---" * 8 + "|")
    for size in (10**6, 10**4):
        for name in KINDS:
            compare(name, size, random)


if __name__ == "__main__":
    main()
