"""Loads or compiles the kernels before the first event, so that no request waits for them."""

from contextlib import closing

import msgspec
import numpy as np

from streams.batch import Records
from streams.config.experiment import ExperimentSettings
from streams.config.fields import Fields
from streams.config.limits import Limits
from streams.config.settings import Settings
from streams.decoding.messages import Decoder
from streams.engine.engine import Engine
from streams.engine.past import PastView, Span
from streams.engine.view import EngineView
from streams.incidents.early import ALARM


def warm_up(settings: Settings) -> None:
    """Take a few made-up events through a throwaway engine for each policy in use."""
    sections = [settings.defaults, *settings.experiments.values()]
    for section in {section.policy: section for section in sections}.values():
        _run_engine(section)


def _run_engine(section: ExperimentSettings) -> None:
    low, high = section.bounds or (0, 1)
    values: list[bytes | None] = [
        msgspec.json.encode({"arm": arm, "reward": reward, "propensity": 0.5})
        for reward in [high] * 50 + [low] * 50 + [(low + high) / 2] * 50
        for arm in section.arms[:2] or "ab"
    ]
    batch, _ = Decoder(Fields(), Limits()).decode(Records(values, np.zeros(len(values)), str))
    with closing(Engine(Settings(defaults=section), isolate=True)) as engine:
        engine.process(batch)
        engine.watch.judge(np.zeros(1, ALARM)[0])  # or the first outage would wait for it
        engine.pending()
        if detail := EngineView(engine).detail("default"):
            detail.figures(np.arange(1))
        PastView(engine).chart("default", Span(), (), 1)
