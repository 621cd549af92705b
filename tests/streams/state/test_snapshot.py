import json

import numpy as np
import pytest

from streams.engine.view import EngineView
from streams.errors import FatalError, UsageError
from streams.state.pages import PAGE_ROWS
from tests.support.engine import batch_of, cut, engine_for, eventful, figures_of

LEARNERS = "experiments.y.policy = 'exp3s'\nexperiments.z.policy = 'track-and-stop'"


class Saved:
    """An engine, and the records that a store would hold for it."""

    def __init__(self, config="", records=None):
        self.engine, self.records = engine_for(config), dict(records or {})
        self.view = EngineView(self.engine)
        if records:
            self.engine.restore(records)
        self.raised = self.engine.configure()

    def process(self, batch, now=0.0):
        events = self.engine.process(batch, now).events
        self.save()
        return events

    def save(self):
        self.written = self.engine.pending().records
        self.records = {k: v for k, v in (self.records | self.written).items() if v is not None}

    def describe(self):
        """As text, in which NaN equals itself."""
        view, engine = self.view, self.engine
        return {
            name: repr(
                [view.outline(name), view.allocation(name), figures_of(engine, name).tolist()]
            )
            for name in view.census().names
        }


@pytest.mark.parametrize("config", ["", "defaults.restart = 'global'", LEARNERS])
def test_restarts_change_nothing(config):
    stream = eventful(3)
    unbroken, broken = Saved(config), Saved(config)
    edges = np.sort(np.random.default_rng(3).integers(0, len(stream), 60))
    for piece in cut(stream, [1, 2, 5, *(edges + 5)]):
        broken = Saved(config, broken.records)
        assert broken.process(piece) == unbroken.process(piece)
    assert Saved(config, broken.records).describe() == unbroken.describe()


def test_expired_arms_stay_gone_and_their_slots_are_used_again():
    config = "defaults = { expire_after_seconds = 10, policy = 'exp3s' }"
    first = Saved(config)
    first.process(eventful(4, size=5000), now=0)
    first.process(batch_of(["arm-1", "arm-3"], [1, 1], experiments="x"), now=20)
    first.engine.expire(now=25)
    first.save()
    second = Saved(config, first.records)
    assert second.view.arm_count == 2
    later = eventful(5, size=5000)
    assert second.process(later, now=30) == first.process(later, now=30)
    assert Saved(config, second.records).describe() == first.describe()
    assert len(second.engine.catalog.arm_names) == 15


def test_only_what_changed_is_written_and_old_pages_do_not_pile_up():
    arms, random = 8 * PAGE_ROWS, np.random.default_rng(6)
    saved = Saved()
    saved.process(batch_of(np.arange(arms), random.random(arms)))
    whole, written = sum(map(len, saved.records.values())), []
    for _ in range(300):
        saved.process(batch_of(random.integers(0, arms, 20), random.random(20)))
        written.append(sum(len(record or b"") for record in saved.written.values()))
        assert len(saved.records) < 35 * 5  # tables with a row for each arm
    assert np.mean(written) < whole / 15
    assert Saved("", saved.records).describe() == saved.describe()


def test_new_settings_apply_to_old_state(caplog):
    before = Saved("experiments.e = { arms = ['a', 'b'], policy = 'exp3s' }")
    before.process(batch_of(["a", "b"] * 300, [1] * 600))
    after = Saved(
        "experiments.e = { arms = ['b', 'c'], delta = 1e-30, incidents.enabled = false }",
        before.records,
    )
    assert "starts afresh" in caplog.text
    assert after.process(batch_of(["a"] + ["b"] * 6, [1] + [0] * 6)) == []
    assert before.process(batch_of(["a"] + ["b"] * 6, [1] + [0] * 6)) != []
    assert figures_of(after.engine)["count"].tolist() == [301, 306, 0]
    assert set(after.view.allocation("e").weights) == {"b", "c"}


def test_a_verdict_is_withdrawn_once_when_its_policy_goes():
    config = "defaults.policy = 'track-and-stop'"
    before = Saved(config)
    [verdict] = before.process(batch_of(["a", "b"] * 300, [1, 0, 1, 0, 1, 1] * 100))
    assert Saved(config, before.records).raised == []
    after = Saved("", before.records)
    [withdrawal] = after.raised
    assert (withdrawal.type, withdrawal.verdict) == ("verdict.withdrawn", verdict.verdict)
    after.save()
    assert Saved("", after.records).raised == []


@pytest.mark.parametrize("setting", ["range = [0, 5]", "lower_is_better = true"])
def test_other_units_are_refused(setting):
    saved = Saved()
    saved.process(batch_of("a", [1]))
    with pytest.raises(UsageError, match=r"'e' was recorded with range \[0, 1\]"):
        Saved(f"defaults.{setting}", saved.records)


def test_a_newer_format_is_refused():
    with pytest.raises(FatalError, match="format 99"):
        Saved("", {"head": json.dumps({"format": 99}).encode()})


def test_damage_is_refused_or_harmless():
    saved, random = Saved(LEARNERS), np.random.default_rng(7)
    saved.process(eventful(7, size=5000))
    for key in saved.records:
        with pytest.raises(FatalError, match="damaged"):
            Saved(LEARNERS, {k: v for k, v in saved.records.items() if k != key})
    for _ in range(300):
        key = random.choice([key for key in saved.records if key != "head"])
        record = bytearray(saved.records[key])
        at = random.integers(len(record))
        record[at : at + random.choice([1, 1, 9, len(record)])] = random.bytes(random.integers(3))
        try:
            restored = Saved(LEARNERS, saved.records | {key: bytes(record)})
        except FatalError as error:
            assert "damaged" in str(error)
        else:
            assert restored.describe() == saved.describe()


def test_an_experiment_without_rewards_takes_new_units():
    before = Saved("experiments.e.arms = ['a']")
    before.process(batch_of("a", [250]))  # rejected, for want of a range
    config = "experiments.e = { arms = ['a'], range = [0, 500] }"
    after = Saved(config, before.records)
    after.process(batch_of("a", [250]))
    assert figures_of(Saved(config, after.records).engine)["mean"].tolist() == [250]


def test_a_whole_checkpoint_needs_no_earlier_one():
    saved = Saved(LEARNERS)
    for piece in cut(eventful(8), [10_000, 29_999]):
        saved.process(piece)
    assert saved.engine.pending().records == {}
    whole = {key: value for key, value in saved.engine.pending(whole=True).records.items() if value}
    assert Saved(LEARNERS, whole).describe() == saved.describe()


def test_settings_are_not_saved():
    tuned = (
        "defaults = { delta = 0.2, threshold = 'proven', incidents.drop = 0.3, restart = 'global' }"
    )
    engines = Saved(), Saved(tuned)
    for saved in engines:
        saved.process(batch_of("a", [1]))
    assert engines[0].records == engines[1].records


def test_a_reader_leaves_nothing_to_save():
    saved = Saved(LEARNERS + "\nexperiments.y.arms = ['a', 'b']")
    saved.save()
    saved.describe()
    assert saved.engine.pending().records == {}
