"""Continuous rewards through the real engine: steering, verdicts, pages and the rate of ingest."""

import argparse
import json
import time
from collections import deque

import numpy as np

from benchmarks.continuous_cases import STEADY, drawn, lognormal, normal, revenue
from streams.batch import Records
from streams.decoding.messages import Decoder
from streams.engine.view import EngineView
from tests.support.engine import batch_of, engine_for

NAMES = np.array(list("abcde"))
SLOWER = "continuous = true\nlower_is_better = true"
STEP = 20  # requests between two looks at the weights


class Ours:
    def __init__(self, config, arms):
        self.names, listed = NAMES[:arms], json.dumps(NAMES[:arms].tolist())
        self.engine = engine_for(f"[experiments.e]\narms = {listed}\n{config}")
        self.events = self.engine.configure()

    def weights(self):
        weights = EngineView(self.engine).allocation("e").weights
        return np.array([weights[name] for name in self.names])

    def take(self, arms, values):
        self.events += self.engine.process(batch_of(self.names[arms], values)).events


class Window:
    """The best mean of each arm's last 200 rewards, with 5% spread evenly, as routers do."""

    def __init__(self, sign, arms):
        self.sign, self.windows = sign, [deque(maxlen=200) for _ in range(arms)]

    def weights(self):
        means = [self.sign * sum(each) / len(each) if each else np.inf for each in self.windows]
        return 0.05 / len(means) + 0.95 * (np.arange(len(means)) == np.argmax(means))

    def take(self, arms, values):
        for arm, value in zip(arms.tolist(), values.tolist(), strict=True):
            self.windows[arm].append(value)


def regret(player, noise, phases, sign, rounds, random):
    """Each phase has the means of the arms, and `noise` draws factors with a mean of 1."""
    lost = 0.0
    for means in np.repeat(phases, rounds // STEP // len(phases), axis=0):
        weights = player.weights()
        arms = random.choice(len(means), STEP, p=weights / weights.sum())
        player.take(arms, means[arms] * noise(random, STEP))
        lost += STEP * ((sign * means).max() - sign * means @ weights)
    return lost / rounds


def steering(runs, random):
    print("| Regret a request | Ours | The window peer's | Ratio |\n|---|---|---|---|")
    steady = [100, 110, 120, 150, 200]
    wide, tight, buyers = lognormal(0.5, np.exp(-0.125)), normal(1, 0.05), revenue(0.03, 0.505)
    slows = [steady, [160, 110, 120, 150, 200], steady]
    speeds = [steady, [100, 110, 120, 70, 200]]
    sales = [1, 0.75, 0.5]
    stops = [sales, sales, [0, 0.75, 0.5], sales, sales, sales]
    ranged = "range = [0, 2000]\nlower_is_better = true"
    for name, config, noise, phases, rounds in (
        ("Lognormal latencies, `--range 0 2000`", ranged, wide, [steady], 30_000),
        ("The leader slows, and comes back", SLOWER, wide, slows, 30_000),
        ("The same, with a deviation of 5%", SLOWER, tight, slows, 30_000),
        ("A slow arm becomes the fastest", SLOWER, wide, speeds, 30_000),
        ("Revenue, 2% buy", "continuous = true", revenue(0.02, 0.758), [[1, 0.7, 0.5]], 100_000),
        ("The leader stops selling for a while", "continuous = true", buyers, stops, 120_000),
    ):
        sign, arms = -1 if "lower" in config else 1, len(phases[0])
        ours, peer = (
            np.mean([regret(new(), noise, phases, sign, rounds, random) for _ in range(runs)])
            for new in (lambda c=config, n=arms: Ours(c, n), lambda s=sign, n=arms: Window(s, n))
        )
        print(f"| {name} | {ours:.3g} | {peer:.3g} | {ours / peer:.2f} |", flush=True)


def first_verdict(config, draws, random):
    """Arms take turns. Return the verdict and its samples."""
    player, size = Ours(config, len(draws)), 100
    while size < 1e6 and not (found := [e for e in player.events if e.type == "verdict"]):
        values = np.column_stack([draw(random, size) for draw in draws]).ravel()
        player.take(np.arange(len(values)) % len(draws), values)
        size *= 2
    return (found[0].verdict, found[0].samples) if found else (None, np.inf)


def timing_out(random, size):
    """Latencies near 800 ms, whose timeouts make the mean about 1,400."""
    return np.where(random.random(size) < 0.02, 30_000, lognormal(0.3, 765)(random, size))


def verdicts(runs, random):
    print("\n| Question, at delta 0.01 | Median samples | Wrong |\n|---|---|---|")
    best, more = 'policy = "track-and-stop"\n', "continuous = true"
    level = 'policy = "murphy"\ncontinuous = true\noptions.threshold = '
    scores = drawn([1, 9, 10], chances=[0.08, 0.12, 0.8])
    for name, config, draws, right in (
        ("2.5 s or 3.8 s", best + SLOWER, [normal(2.5, 0.28), normal(3.8, 0.28)], "a"),
        ("Lognormal (0, 1), or 20% slower", best + SLOWER, [lognormal(1), lognormal(1, 1.2)], "a"),
        ("Revenue, or 30% less", best + more, [revenue(0.02), revenue(0.02, 0.7)], "a"),
        ("Rare revenue, or a sure 30% less", best + more, [revenue(0.02), normal(0.92, 0.1)], "a"),
        ("Is revenue of 1.32 under 1?", level + "1", [revenue(0.02)], "above"),
        ("Is a score of 9.16 under 9.4?", level + "9.4", [scores], "below"),
        (
            "800 ms with 2% at 30 s, or 1,100",
            best + SLOWER,
            [timing_out, lognormal(0.3, 1_052)],
            "b",
        ),
    ):
        found = [first_verdict(config, draws, random) for _ in range(runs)]
        wrong = sum(verdict not in (right, None) for verdict, _ in found)
        print(f"| {name} | {np.median([n for _, n in found]):,.0f} | {wrong} of {runs} |")


def false_pages(random):
    print("\n| A steady month of 3 arms | Pages if lower is better | If higher is |\n|---|---|---|")
    size = 300_000
    arms, times = NAMES[np.arange(size) % 3], 1.7e9 + 8.64 * np.arange(size)
    for name, draw in STEADY.items():
        batch = batch_of(arms, draw(random, size), times=times)
        pages = [
            sum(event.type == "incident.opened" for event in engine.process(batch).events)
            for engine in map(engine_for, (f"[defaults]\n{SLOWER}", "defaults.continuous = true"))
        ]
        print(f"| {name} | {pages[0]} | {pages[1]} |")


def ingest(random):
    print("\n| JSON to state, 100 arms | ns an event | Of the rate |\n|---|---|---|")
    size, seconds = 400_000, []
    for name, config, rewards in (
        ("Zeros and ones", "", (random.random(size) < 0.9).astype(int)),
        ("Latencies", SLOWER, lognormal(0.5, 100)(random, size).round(1)),
    ):
        rows = enumerate(
            zip(random.integers(100, size=size).tolist(), rewards.tolist(), strict=True)
        )
        lines = [
            json.dumps(
                {"timestamp": 1.7e9 + i / 100, "arm": f"route-{arm}", "reward": reward}
            ).encode()
            for i, (arm, reward) in rows
        ]
        polls = [
            Records(lines[i : i + 10_000], np.zeros(10_000), str) for i in range(0, size, 10_000)
        ]
        spent = []
        for _ in range(4):
            engine, started = engine_for(f"[defaults]\n{config}"), time.process_time()
            decoder = Decoder(engine.settings.fields, engine.settings.limits)
            for poll in polls:
                engine.process(decoder.decode(poll)[0])
            spent.append(time.process_time() - started)
        seconds.append(min(spent))
        print(f"| {name} | {min(spent) / size * 1e9:.0f} | {seconds[0] / seconds[-1]:.0%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    runs, random = parser.parse_args().runs, np.random.default_rng(1)
    steering(runs, random)
    verdicts(30 * runs, random)
    false_pages(random)
    ingest(random)


if __name__ == "__main__":
    main()
