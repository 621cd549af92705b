import numpy as np
import pytest

from bandit_policy.ledger import Ledger
from detector import BernoulliGLR


def opened(experiments=1, arms=3, **tuning):
    """The experiments' arms take the slots in turn."""
    ledger = Ledger()
    for experiment in range(experiments):
        ledger.open_experiment(experiment)
        ledger.tune(experiment, **{"delta": 0.01, "proven": False, "everywhere": False} | tuning)
    for slot in range(experiments * arms):
        ledger.open_arm(slot, slot % experiments)
    return ledger


def observe(ledger, arm, total):
    total = np.array(total, float)
    arm = np.broadcast_to(arm, total.shape).copy()
    return ledger.observe(arm, np.ones(len(arm)), total, np.arange(len(arm), dtype=float))


def restless(rows=30_000, slots=6):
    random = np.random.default_rng(0)
    arm = random.integers(slots, size=rows)
    means = random.random((30, slots))[np.arange(rows) * 30 // rows, arm]
    return arm, (random.random(rows) < means).astype(float)


def test_each_arm_has_the_changes_of_a_detector_of_its_own():
    ledger, (arm, reward) = opened(2, everywhere=True), restless()
    changes = observe(ledger, arm, reward)
    assert len(changes) > 50
    assert (np.diff(changes["row"]) > 0).all()
    assert (arm[changes["row"]] == changes["arm"]).all()
    for slot in range(6):
        alone = BernoulliGLR().update_many(reward[arm == slot])
        found, row = changes[changes["arm"] == slot], ledger.arms[slot]
        assert found["detected_index"].tolist() == [change.detected_index for change in alone]
        assert (row["changes"], row["changed_at"]) == (len(alone), found["row"][-1])
        assert (row["count"], row["earned"]) == ((arm == slot).sum(), reward[arm == slot].sum())
    assert ledger.experiments["rounds"].tolist() == np.bincount(arm % 2).tolist()


def test_the_state_does_not_depend_on_cuts():
    whole, cut, (arm, reward) = opened(2), opened(2), restless()
    columns = arm, np.ones(len(arm)), reward, np.arange(len(arm), dtype=float)
    whole.observe(*columns)
    for rows in np.array_split(np.arange(len(arm)), [0, 1, 17, 5000, 5001, 22_222]):
        cut.observe(*(column[rows] for column in columns))
    np.testing.assert_equal(whole.arms.tolist(), cut.arms.tolist())
    assert whole.experiments.tolist() == cut.experiments.tolist()


@pytest.mark.parametrize("everywhere", [False, True])
def test_a_restart_keeps_what_followed_the_change(everywhere):
    ledger = opened(2, everywhere=everywhere)
    observe(ledger, np.tile(np.arange(6), 500), np.ones(3000))
    observe(ledger, 0, np.zeros(20))
    others = 0 if everywhere else 500
    assert ledger.view(0, np.array([0, 2, 4]), "abc").rows["trials"].tolist() == [
        20,
        others,
        others,
    ]
    assert ledger.view(1, np.array([1, 3, 5]), "abc").rows["trials"].tolist() == [500] * 3
    observe(ledger, 2, [1])
    assert ledger.arms["trials"][2] == others + 1


@pytest.mark.parametrize(("published", "fallen"), [(False, [0, 1]), (True, [0])])
def test_only_a_published_global_restart_hides_a_second_fall(published, fallen):
    ledger = opened(everywhere=True, published=published)
    observe(ledger, np.tile([0, 1], 500), np.ones(1000))
    changes = observe(ledger, np.repeat([0, 1], 20), np.zeros(40))
    assert changes["arm"].tolist() == fallen


def test_a_closed_arm_leaves_its_experiment():
    ledger = opened(arms=3)
    observe(ledger, [0, 1, 1], [0, 1, 1])
    assert ledger.experiments[["heard", "leader"]][0].tolist() == (2, 1)
    ledger.close_arm(1)
    ledger.close_arm(2)
    assert ledger.experiments[["heard", "leader"]][0].tolist() == (1, -1)


def test_a_view_is_a_copy():
    ledger = opened()
    view = ledger.view(0, np.array([2, 0]), ["c", "a"])
    observe(ledger, 2, [1, 1])
    assert (view.rows["trials"].tolist(), view.experiment["rounds"]) == ([0, 0], 0)
    assert ledger.view(0, np.array([2, 0]), ["c", "a"]).rows["trials"].tolist() == [2, 0]


@pytest.mark.parametrize(("steady", "level"), [(2_000, 0.89), (0, 0.3)])
def test_fractions_that_a_coins_detector_took_keep_their_mean_and_not_its_variance(steady, level):
    random, ledger = np.random.default_rng(1), Ledger.single()
    ledger.open_arm(0, 0)

    def feed(mean, size):
        ones = np.ones(size)
        return ledger.observe(
            np.zeros(size, np.int64), ones, random.normal(mean, 0.002, size), ones
        )

    ledger.experiments["adapts"] = False  # as in the release that had no other detector
    feed(0.9, 100_000)
    ledger.experiments["adapts"] = True
    assert not len(feed(0.9, steady))
    arm = ledger.arms[0]
    assert arm["trials"] == 100_000 + steady
    assert arm["total"] / arm["trials"] == pytest.approx(0.9, abs=1e-4)
    assert not steady or arm["variance"] == pytest.approx(0.002**2, rel=0.3)
    [change] = feed(level, 100)
    assert (change["mean_before"], change["mean_after"]) == pytest.approx((0.9, level), abs=0.002)
    assert arm["level"] == pytest.approx(level, abs=0.002)
