"""`ContinuousGLR` beside river's ADWIN: delays, false alarms, labelled anomalies and speed.

--samples is a CSV file of `source` and `value`, with the MT-Bench scores of lm-sys/RouteLLM and
the latencies of ray-project/llmperf-leaderboard. --metrics is one of `experiment`, `value` and
`window`, with series of the Numenta Anomaly Benchmark and the numbers of their labelled windows.
"""

import argparse
import statistics

import numpy as np
import polars as pl
from river.drift import ADWIN

from benchmarks.continuous_cases import CORRELATED, STEADY, shifts
from benchmarks.detector import nanoseconds, one_at_a_time
from detector import ContinuousGLR


def ours(values):
    return np.array([change.detected_index for change in ContinuousGLR().update_many(values)], int)


def adwin(values):
    detector, alarms = ADWIN(), []
    for index, value in enumerate(values.tolist(), 1):
        detector.update(value)
        if detector.drift_detected:
            alarms.append(index)
    return np.array(alarms, int)


def timing(alarms, steady):
    """Return the median delay of some runs, and their alarms before the shift."""
    delay = np.median([min(each[each > steady] - steady, default=np.inf) for each in alarms])
    return delay, sum(np.count_nonzero(each <= steady) for each in alarms)


def delays(cases, runs, random):
    """ADWIN has no notion of scale: large values make it alarm all the time, and small ones blind.

    So it gets two columns, each with under one false alarm a run. In the first its values are
    scaled down as far as that needs. In the second they have the best scale, found in hindsight.
    """
    print("| Shift | Median delay | Alarms before it | ADWIN's delay | At its best scale |")
    print("|---" * 5 + "|")
    ratios = []
    for name, (before, after, steady, shifted) in cases.items():
        streams = [np.append(before(random, steady), after(random, shifted)) for _ in range(runs)]
        delay, early = timing([ours(values) for values in streams], steady)
        peer = {}
        for scale in 2.0 ** np.arange(-10, 11):
            own, alarms = timing([adwin(scale * values) for values in streams], steady)
            if alarms >= runs and peer:
                break
            peer[scale] = own
        plain, best = peer[min(max(peer), 1.0)], min(peer.values())
        ratios.append((delay / plain, delay / best))
        print(f"| {name} | {delay:,.0f} | {early} | {plain:,.0f} | {best:,.0f} |", flush=True)
    for label, each in zip(("ADWIN", "its best scale"), np.transpose(ratios), strict=True):
        means = map(statistics.geometric_mean, (each, each[:6]))
        print("\nAgainst {}: {:.2f}, or {:.2f} on the first six".format(label, *means), end="")
        print(f", and at most {max(each):.2f}.\n")


def false_alarms(runs, random):
    print("| 10,000 steady values | Runs with an alarm | ADWIN's |\n|---|---|---|")
    for name, draw in (STEADY | CORRELATED).items():
        own = runs * (50 if name in STEADY else 10)
        shares = [
            np.mean([len(detect(draw(random, 10_000))) > 0 for _ in range(count)])
            for detect, count in ((ours, own), (adwin, runs))
        ]
        print(f"| {name} | {shares[0]:.1%} | {shares[1]:.0%} |", flush=True)


def anomalies(path):
    """Alarms in the first 15% of a series, or its first 750 rows if fewer, are not scored."""
    print("\n| Server metrics | Windows with a change | Changes outside them |\n|---|---|---|")
    series = pl.read_csv(path, infer_schema_length=None).partition_by("experiment")
    for name, detect in (("`ContinuousGLR`", ours), ("ADWIN", adwin)):
        found = windows = outside = 0
        for rows in series:
            alarms, labels = detect(rows["value"].to_numpy()), rows["window"].to_numpy()
            hit = labels[alarms[alarms > min(750, 0.15 * len(rows))] - 1]
            found += len(set(hit) - {0})
            windows += labels.max()
            outside += np.count_nonzero(hit == 0)
        print(f"| {name} | {found} of {windows} | {outside} |")


def speed(random):
    print("\n| ns a value | ADWIN | `update_many` | Ratio | `update` | Ratio |")
    print("|---" * 6 + "|")
    for name in ("normal", "lognormal (0, 1)", "revenue, 2% buy"):
        values = STEADY[name](random, 500_000)
        listed = values.tolist()
        many, single, peer = (
            min(nanoseconds(work, rewards) for _ in range(3))
            for work, rewards in (
                (ours, values),
                (one_at_a_time(ContinuousGLR), listed),
                (one_at_a_time(ADWIN), listed),
            )
        )
        print(f"| {name} | {peer:.0f} | {many:.0f} | {peer / many:.1f}x | ", end="")
        print(f"{single:.0f} | {peer / single:.2f}x |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--samples")
    parser.add_argument("--metrics")
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    random, samples = np.random.default_rng(options.seed), None
    if options.samples:
        groups = pl.read_csv(options.samples).group_by("source")
        samples = {source: rows["value"].to_numpy() for (source,), rows in groups}
    delays(shifts(samples), options.runs, random)
    false_alarms(options.runs, random)
    if options.metrics:
        anomalies(options.metrics)
    speed(random)


if __name__ == "__main__":
    main()
