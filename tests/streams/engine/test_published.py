"""GLR-klUCB as published, in the daemon's engine."""

import numpy as np
import pytest

from bandit_policy.backend import draw
from bandit_policy.simulation.contenders import Contender
from bandit_policy.simulation.regret import measure
from bandit_policy.simulation.scenario import Scenario, Segment
from streams.engine.view import EngineView
from tests.support.engine import batch_of, engine_for, figures_of

SWAP = Scenario(600, [Segment(0, [0.9, 0.3, 0.4]), Segment(150, [0.2, 0.7, 0.4])])


def configured(options, restart="local"):
    settings = f'arms = ["a", "b", "c"]\nrestart = "{restart}"\noptions = {{ {options} }}'
    engine = engine_for(f"[experiments.e]\n{settings}")
    engine.configure()
    return engine


@pytest.mark.parametrize("restart", ["local", "global"])
def test_the_engine_pulls_as_the_simulator_does(restart):
    engine, lost = configured("published = true", restart), [0.0]
    random = np.random.default_rng([5, 0])
    random.integers(2**62)  # the simulator seeds its player first
    for now, (choice, luck) in enumerate(random.random((SWAP.horizon, 2))):
        means = SWAP.segments[now >= 150].means
        arm = draw(EngineView(engine).detail("e").weight, choice)
        engine.process(batch_of("abc"[arm], [luck < means[arm]]))
        lost.append(lost[-1] + max(means) - means[arm])
    policy = Contender.parse(f"glr-klucb:published=true,restart={restart}")
    simulated = measure(SWAP, policy, runs=1, seed=5)
    assert figures_of(engine)["changes"].sum() > 0
    assert np.take(lost, simulated.rounds) == pytest.approx(simulated.mean())


def test_the_highest_index_gets_all_but_the_forced_share():
    engine = configured("published = true, alpha = 0.03")
    engine.process(batch_of([*"abc"], [800, 6, 300], trials=[1000, 10, 1000]))
    figures = figures_of(engine)
    assert (figures["mean"].argmax(), figures["index"].argmax()) == (0, 1)
    assert figures["weight"] == pytest.approx([0.01, 0.98, 0.01])


@pytest.mark.parametrize(
    ("options", "restart", "left"),
    [
        ("published = true", "local", [0, 100, 100]),
        ("published = true", "global", [0, 0, 0]),
        ("alpha = 0.01", "local", [100, 100, 100]),
    ],
)
def test_only_a_published_restart_keeps_nothing(options, restart, left):
    engine = configured(options, restart)
    engine.process(batch_of([*"abca"], [90, 50, 50, 10], trials=100))
    assert figures_of(engine)["trials"].tolist() == left
