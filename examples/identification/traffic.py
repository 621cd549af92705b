"""Print reward events for the experiments of rearm.toml. Halfway through, each of them changes."""

import json
import random

ROUNDS = 12_000
CLICK_RATES = (
    {"plain": 0.10, "question": 0.25, "number": 0.17},
    {"plain": 0.10, "question": 0.05, "number": 0.17},
)
BANNER_RATES = {"red": 0.1, "blue": 0.4}, {"red": 0.9, "blue": 0.2}
MILLISECONDS = {"east": 180, "west": 220}, {"east": 180, "west": 420}


def events(chance):
    for now in range(ROUNDS):
        half = 2 * now // ROUNDS
        arm, rate = chance.choice(list(CLICK_RATES[half].items()))
        yield {"experiment": "headline", "arm": arm, "reward": chance.random() < rate}
        arm, rate = chance.choice(list(BANNER_RATES[half].items()))
        clicked = chance.random() < rate
        yield {"experiment": "banner", "arm": arm, "reward": clicked, "propensity": 0.5}
        arm, mean = chance.choice(list(MILLISECONDS[half].items()))
        latency = round(chance.gammavariate(16, mean / 16))
        yield {"experiment": "latency", "arm": arm, "reward": latency}


if __name__ == "__main__":
    for event in events(random.Random(1)):
        print(json.dumps(event))
