"""Days of 7,200 continuous rewards, and the incidents that they raise."""

import numpy as np

from tests.support.engine import batch_of, engine_for
from tests.support.incidents import incidents

ANY = "[defaults]\ncontinuous = true\n"
START, STEP, DAY = 1.7e9, 12.0, 7_200


def notices(values, config=ANY, arms="a"):
    batch = batch_of(arms, values, times=START + STEP * np.arange(len(values)))
    return incidents(engine_for(config).process(batch).events)


def row_of(notice):
    return (notice.at.timestamp() - START) / STEP


def told(values, config=ANY, arms="a"):
    """Return the row and the type of each opening and resolution."""
    rows = [(row_of(n), n.type.partition(".")[2]) for n in notices(values, config, arms)]
    return [(row, kind) for row, kind in rows if kind != "updated"]


def assert_one_incident(values, after, within, config=ANY):
    (row, opened), (_, resolved) = told(values, config)
    assert (opened, resolved) == ("opened", "resolved") and after <= row < after + within


def seeds(count=5):
    return map(np.random.default_rng, range(count))


def rare(random, days, rate, size):
    return size * (random.random(days * DAY) < rate)


def orders(random, days):
    return random.lognormal(3.7, 0.7, days * DAY)
