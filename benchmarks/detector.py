"""The detector beside river's ADWIN and focus-cpt, in CPU time per sample."""

import importlib.util
import time
import timeit

import numpy as np
from river.drift import ADWIN

from detector import BernoulliGLR

KINDS = {
    "binary, mean 0.5": lambda random, size: (random.random(size) < 0.5).astype(float),
    "continuous, uniform": lambda random, size: random.random(size),
    "rare, mean 0.002": lambda random, size: (random.random(size) < 0.002).astype(float),
}


def nanoseconds(work, samples, repeat=3):
    return (
        min(timeit.repeat(work, number=1, repeat=repeat, timer=time.process_time)) / samples * 1e9
    )


def one_at_a_time(kind, rewards):
    detector, alarms = kind(), 0
    for reward in rewards:
        detector.update(reward)
        alarms += detector.drift_detected
    return alarms


def beside_focus(rewards, ours):
    if not importlib.util.find_spec("focus_cpt"):
        return "not installed | "
    from focus_cpt import focus_offline

    options = {"threshold": np.inf, "type": "univariate", "family": "bernoulli"}
    theirs = nanoseconds(lambda: focus_offline(rewards, **options), len(rewards), repeat=1)
    return f"{theirs:,.0f} | {theirs / ours:.0f}x"


def compare(name, rewards):
    values, size = rewards.tolist(), len(rewards)
    many = nanoseconds(lambda: BernoulliGLR().update_many(rewards), size)
    single = nanoseconds(lambda: one_at_a_time(BernoulliGLR, values), size)
    adwin = nanoseconds(lambda: one_at_a_time(ADWIN, values), size)
    print(
        f"| {name} | {adwin:.0f} | {many:.1f} | {adwin / many:.0f}x | {single:.0f} | "
        f"{adwin / single:.2f}x | {beside_focus(rewards, many)} |"
    )


def time_at_length(random, size):
    glr, spent, piece = BernoulliGLR(), 0.0, min(size, 10**6)
    for _ in range(size // piece):
        rewards = KINDS["binary, mean 0.5"](random, piece)
        started = time.process_time()
        glr.update_many(rewards)
        spent += time.process_time() - started
    return spent / size * 1e9


def main():
    random = np.random.default_rng()
    one_at_a_time(BernoulliGLR, [0.0]), BernoulliGLR().update_many([0.0])  # load the kernels
    print("| ns a sample | ADWIN | `update_many` | ratio | `update` | ratio | focus-cpt | ratio |")
    print("|---" * 8 + "|")
    for name, draw in KINDS.items():
        compare(name, draw(random, 10**6))
    print("\n| Samples in the stream | `update_many`, ns a sample |\n|---|---|")
    for power in (4, 6, 8):
        print(f"| 10^{power} | {time_at_length(random, 10**power):.1f} |")


if __name__ == "__main__":
    main()
