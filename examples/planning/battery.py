"""A simulator with a continuous state: a battery that trades against a wandering price.

rearm plan examples.planning.battery:trade --temperature 0.05 --budget 1e5
"""

from bandit_policy.planning import simulator, smoothcruiser


def allowed(state):
    charged, _ = state
    return ["hold", "sell" if charged else "buy"]


@simulator(start=(False, 0.1), discount=0.8, actions=["hold", "buy", "sell"], allowed=allowed)
def trade(state, action, rng):
    charged, price = state
    reward = {"hold": 0.0, "buy": -price, "sell": price}[action]
    tomorrow = (price + rng.random()) / 2
    return reward, (charged != (action != "hold"), tomorrow)


if __name__ == "__main__":
    print(smoothcruiser(trade, budget=100_000, temperature=0.05, seed=1))
