"""The price that earns most, which is 20, found from a formula and from single customers.

rearm plan examples.planning.pricing:expected_revenue --planner sequool --box 0 100
rearm plan examples.planning.pricing:one_customer --planner stroquool --box 0 100
"""

import math

from bandit_policy.planning import sequool, stroquool


def chance_of_sale(price):
    return math.exp(-((price / 20) ** 2) / 2)


def expected_revenue(point):
    return point[0] * chance_of_sale(point[0])


def one_customer(point, rng):
    return point[0] * (rng.random() < chance_of_sale(point[0]))


if __name__ == "__main__":
    print(sequool(expected_revenue, [(0, 100)], budget=200))
    print(stroquool(one_customer, [(0, 100)], budget=20_000, seed=1))
