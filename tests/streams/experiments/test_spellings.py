"""Names that fold alike are one experiment or arm."""

import numpy as np
import pytest

from streams.engine.view import EngineView
from streams.errors import UsageError
from streams.experiments import profiles, spellings
from tests.support.engine import arms_of, batch_of, cut, engine_for, figures_of

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"
OUTAGE = ([1] * 19 + [0]) * 150 + [0, 0, 1] * 100


def restarted(engine, config=""):
    fresh = engine_for(config)
    fresh.restore({k: v for k, v in engine.pending(whole=True).records.items() if v is not None})
    return fresh, fresh.configure()


@pytest.fixture
def unfolded(monkeypatch):
    """Give an engine that has kept every spelling apart, as 0.1.0 did."""

    def fill(*batches, config=""):
        with monkeypatch.context() as patch:
            for module in (profiles, spellings):
                patch.setattr(module, "folded", str)
            engine = engine_for(config)
            for number, batch in enumerate(batches):
                engine.process(batch, now=100 * number)
        return engine

    return fill


def counts(engine, experiment="e"):
    return dict(
        zip(arms_of(engine, experiment), figures_of(engine, experiment)["count"], strict=True)
    )


@pytest.mark.parametrize("edges", [[], [1], [3, 4], range(1, 8)])
@pytest.mark.parametrize("restart", [False, True])
def test_the_first_spelling_stays_for_any_cut_and_restart(edges, restart):
    arms = ["7.0", "8", DECOMPOSED, "1/2.0", "7", "8.0", COMPOSED, "1.0/2"]
    engine = engine_for()
    for piece in cut(batch_of(arms, [1] * 8, experiments=["3.0", "3"] * 4), list(edges)):
        engine = restarted(engine)[0] if restart else engine
        engine.process(piece)
    assert EngineView(engine).census().names == ["3.0"]
    assert list(counts(engine, "3").items()) == [(arm, 2) for arm in arms[:4]]


def test_numbers_that_are_spelled_otherwise_stay_apart():
    arms = ["7", "07", "7.00", "v7", "v7.0", "1.7", "1.7.0"]
    engine = engine_for()
    engine.process(batch_of(arms, [1] * 7))
    assert arms_of(engine) == arms


def test_the_settings_spell_a_name_and_apply_to_all_its_spellings():
    engine = engine_for('[experiments."1.0"]\nrange = [0, 9]\narms = ["2.0"]\nretired = ["3.0"]')
    assert not engine.process(batch_of(["2", "3"], [9, 9], experiments="1")).rejects
    assert counts(engine, "1.0") == {"2.0": 1, "3.0": 1}
    assert EngineView(engine).allocation("1", ["2", "3"]).weights == {"2.0": 1.0}


def test_saved_names_go_on_as_they_were_spelled(unfolded):
    engine, _ = restarted(unfolded(batch_of("route-a ", [1] * 5, experiments=DECOMPOSED)))
    engine.process(batch_of("route-a", [1] * 2, experiments=COMPOSED))
    assert EngineView(engine).census().names == [DECOMPOSED]
    assert counts(engine, COMPOSED) == {"route-a ": 7}


@pytest.mark.parametrize("policy", ["glr-klucb", "exp3s"])
def test_the_settings_respell_saved_names_and_their_incident_goes_on(policy):
    defaults = f"defaults.policy = '{policy}'\n"
    engine = engine_for(defaults)
    events = engine.process(batch_of("2", OUTAGE, experiments="1", propensity=1)).events
    (opened,) = (event for event in events if event.type == "incident.opened")
    records = engine.pending().records
    engine = engine_for(defaults + f"experiments.'1.0' = {{arms = ['2.0'], policy = '{policy}'}}")
    engine.restore(records)
    assert engine.configure() == []
    assert EngineView(engine).outline("1").open_incidents[0].arms == ["2.0"]

    records |= engine.pending().records
    engine = engine_for(defaults)
    engine.restore({key: value for key, value in records.items() if value is not None})
    engine.configure()
    *_, last = engine.process(batch_of("2", [1] * 3000, experiments="1", propensity=1)).events
    assert (last.type, last.incident, last.experiment) == (
        "incident.resolved",
        opened.incident,
        "1.0",
    )
    assert counts(engine, "1") == {"2.0": len(OUTAGE) + 3000}


@pytest.mark.parametrize(("config", "live"), [("", 1), ("defaults.arms = ['7']", 0)])
def test_of_two_saved_spellings_one_takes_the_events_and_the_other_retires(unfolded, config, live):
    engine = unfolded(batch_of(["7", "7.0", "7.0"], [1] * 3))
    for _ in range(2):
        engine, _ = restarted(engine, config)
        engine.process(batch_of(["7", "7.0"], [1, 1]))
    assert list(counts(engine).values()) == ([1, 6] if live else [5, 2])
    assert EngineView(engine).allocation("e").weights == {arms_of(engine)[live]: 1.0}


def test_a_superseded_experiment_keeps_its_figures_and_never_pages(unfolded):
    times = 1.7e9 + np.arange(len(OUTAGE))
    config = "experiments.e.range = [0, 2]\nexperiments.'e '.range = [0, 1]"
    old = unfolded(
        batch_of("a", OUTAGE, experiments="e ", times=times), batch_of("a", [2]), config=config
    )
    engine, (resolved,) = restarted(old, "experiments.e.range = [0, 2]")
    assert (resolved.type, resolved.experiment) == ("incident.resolved", "e ")
    assert engine.pass_time(100_000, listening_since=0).events == []
    engine.process(batch_of("a", [2], experiments="e "))
    assert (counts(engine, "e"), counts(engine, "e ")) == ({"a": 2}, {"a": len(OUTAGE)})


def test_an_expired_name_forgets_its_spelling_and_leaves_a_superseded_one_retired(unfolded):
    old = unfolded(batch_of(["7", "7", "8.0"], [1] * 3), batch_of("7.0", [1]))
    engine, _ = restarted(old, "defaults.expire_after_seconds = 50")
    engine.expire(now=100)
    engine.process(batch_of(["7.0", "8"], [1, 1]))
    assert counts(engine) == {"7.0": 1, "7": 1, "8": 1}


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ('defaults.arms = ["7", "7.0"]', "'7' and '7.0' are the same arm"),
        (f'experiments.e.arms = ["{COMPOSED}", "{DECOMPOSED}"]', r"'caf\\xe9' and 'cafe\\u0301'"),
        ('defaults.shares = {a = {}, "a " = {}}', "'a' and 'a ' are the same arm"),
        ('experiments = {"7" = {}, "7.0" = {}}', "'7' and '7.0' are the same experiment"),
    ],
)
def test_the_settings_may_list_a_name_in_one_spelling(config, complaint):
    with pytest.raises(UsageError, match=complaint):
        engine_for(config)
