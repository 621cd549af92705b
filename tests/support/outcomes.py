"""An engine that is fed events as JSON, and that remembers what has settled."""

import json
import tomllib
from collections import Counter

import msgspec
import numpy as np

from streams.batch import Records
from streams.config.settings import Settings
from streams.decoding.messages import Decoder
from streams.engine.engine import Engine
from streams.outcomes.tables import COUNTS

START = 1_700_000_000


def event(second, id=None, arm=None, reward=None, **more):
    return {"timestamp": START + second, "decision_id": id, "arm": arm, "reward": reward, **more}


class Fed:
    def __init__(self, config=""):
        self.settings = msgspec.convert(tomllib.loads(config), Settings)
        self.engine = Engine(self.settings)
        self.decoder = Decoder(self.settings.fields, self.settings.limits)
        self.settled, self.events, self.rejects = [], [], []  # rows are (arm, second, total)
        self.propensities, self.counts, self.store = [], Counter(), {}

    def feed(self, *events, now=0.0):
        values = [json.dumps(each).encode() for each in events]
        batch, rejects = self.decoder.decode(Records(values, np.full(len(values), np.nan), str))
        self.rejects += rejects
        return self.take(self.engine.process(batch, now))

    def take(self, result):
        names = self.engine.catalog.arm_names
        for rows, _ in result.settled:
            arms, seconds = [names[arm] for arm in rows.arm], (rows.time - START).tolist()
            self.settled += zip(arms, seconds, rows.total.tolist(), strict=True)
            self.propensities += [] if rows.propensity is None else rows.propensity.tolist()
        self.events += result.events
        self.rejects += result.rejects
        self.counts += Counter(dict(zip(COUNTS, result.counts.tolist(), strict=True)))
        self.counts += Counter(accepted=result.accepted)
        return self

    def finish(self):
        return self.take(self.engine.finish())

    def checkpoint(self):
        """Save what has changed, and return how many bytes that took."""
        changed = self.engine.pending().records
        self.store = {k: v for k, v in (self.store | dict(changed)).items() if v is not None}
        return sum(len(record or b"") for record in changed.values())

    def restart(self):
        self.checkpoint()
        self.engine = Engine(self.settings)
        self.engine.restore(self.store)
        self.engine.configure()
        return self
