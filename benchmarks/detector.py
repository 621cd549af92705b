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
    "Binary, mean 0.5": lambda random, size: (random.random(size) < 0.5).astype(float),
    "Uniform": lambda random, size: random.random(size),
    "Binary, mean 0.002": lambda random, size: (random.random(size) < 0.002).astype(float),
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
    return tuple(map(median, zip(*timings, strict=True)))


def main():
    random = np.random.default_rng()
    one_at_a_time(BernoulliGLR)([0.0]), as_a_batch([0.0])  # load the kernels
    print("| Rewards | ADWIN | `update` | `update_many` |\n|---|--:|--:|--:|")
    for name in KINDS:
        adwin, single, batch = compare(name, 10**6, random)
        print(f"| {name} | {adwin:.0f} | {single:.0f} | {batch:.1f} |", flush=True)
    adwin, single, batch = np.transpose([compare(name, 10**4, random) for name in KINDS])
    print("\nOn streams of 10,000:")
    for call, ratios in (("update", adwin / single), ("update_many", adwin / batch)):
        print(f"`{call}` is {min(ratios):.1f} to {max(ratios):.1f} times as quick as ADWIN.")
    print("\nfocus-cpt:", ", ".join(focus(draw(random, 10**6)) for draw in KINDS.values()))


if __name__ == "__main__":
    main()
