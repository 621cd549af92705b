"""Loads or compiles the kernels before the first event, so that no request waits for them."""

import msgspec
import numpy as np

from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.config.settings import Settings
from streams.decoding.messages import Decoder
from streams.engine.engine import Engine
from streams.engine.view import EngineView
from streams.sources.base import Records
from streams.state.snapshot import Snapshots


def warm_up() -> None:
    """Take a few made-up events through a throwaway engine."""
    engine = Engine(Settings())
    values: list[bytes | None] = [
        msgspec.json.encode({"arm": arm, "reward": reward})
        for reward in [1] * 50 + [0] * 50
        for arm in "ab"
    ]
    batch, _ = Decoder(Fields(), Limits()).decode(Records(values, np.zeros(len(values)), str))
    engine.process(batch)
    Snapshots(engine).changed()
    if detail := EngineView(engine).detail("default"):
        detail.figures(np.arange(1))
