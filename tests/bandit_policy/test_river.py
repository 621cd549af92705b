"""The policies in river's own tools, and in the user's units."""

import pickle
import random

import pytest
from river import bandit, base, evaluate, metrics, model_selection, stats, utils

import bandit_policy
from bandit_policy import GLRKLUCB, KLUCB, P1, BackendPolicy, Exp3S, TrackAndStop
from bandit_policy.reward_objects import MetricRewards


class Guesser(base.Classifier):
    """Right as often as its skill says, once it has learned anything."""

    def __init__(self, skill):
        self.skill, self.lessons = skill, 0

    def learn_one(self, x, y):
        self.lessons += 1

    def predict_proba_one(self, x):
        guess = x["label"] == (x["luck"] < self.skill)
        return {guess: 0.9, not guess: 0.1} if self.lessons else {}


class Offset(base.Regressor):
    def __init__(self, error):
        self.error, self.lessons = error, 0

    def learn_one(self, x, y):
        self.lessons += 1

    def predict_one(self, x):
        return x["label"] + self.error * (0.5 + x["luck"])


def stream(rounds=500):
    chance = random.Random(1)
    for _ in range(rounds):
        label = chance.random() < 0.5
        yield {"label": label, "luck": chance.random()}, label


@pytest.mark.parametrize(
    ("policy", "metric"),
    [
        (GLRKLUCB(seed=1), metrics.Accuracy()),
        (GLRKLUCB(seed=1, burn_in=20), metrics.F1()),
        (GLRKLUCB(seed=1), metrics.LogLoss()),
        (KLUCB(seed=1), metrics.Accuracy()),
        (P1(seed=1, burn_in=5), metrics.Accuracy()),
        (BackendPolicy("track-and-stop", seed=1), metrics.Accuracy()),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_bandit_classifier_finds_the_best_model(policy, metric):
    models = [Guesser(0.55), Guesser(0.95), Guesser(0.6)]
    selector = model_selection.BanditClassifier(models, metric, policy)
    accuracy = evaluate.progressive_val_score(stream(), selector, metrics.Accuracy())
    assert selector.best_model is models[1]
    assert accuracy.get() > 0.85
    assert min(model.lessons for model in models) >= policy.burn_in


@pytest.mark.parametrize("metric", [metrics.MAE(), metrics.RMSE(), metrics.R2()], ids=repr)
def test_a_bandit_regressor_needs_no_range(metric):
    models = [Offset(3000), Offset(100), Offset(2000)]
    selector = model_selection.BanditRegressor(models, metric, GLRKLUCB(seed=1))
    evaluate.progressive_val_score(stream(), selector, metrics.MAE())
    assert selector.best_model is models[1]
    assert models[1].lessons > 300


def test_the_mean_of_a_metrics_rewards_is_the_metric():
    rewards, metric, seen = MetricRewards.of(utils.Rolling(metrics.F1, 10)), metrics.F1(), []
    for x, label in stream(100):
        seen.append(rewards.reward("a", label, x["luck"] < 0.7))
        rewards.keep("a", label, x["luck"] < 0.7)
        metric.update(label, x["luck"] < 0.7)
    assert sum(seen) / len(seen) == pytest.approx(metric.get())


@pytest.mark.parametrize("metric", [metrics.MAE(), metrics.MSE(), metrics.R2()], ids=repr)
@pytest.mark.parametrize("bad", [float("nan"), float("inf"), 1e40])
def test_a_refused_prediction_leaves_no_trace(metric, bad):
    spared, troubled = (GLRKLUCB(seed=1, reward_obj=metric) for _ in range(2))
    for step in range(20):
        for policy in (spared, troubled):
            policy.update("ab"[step % 2], step, step + step % 3)
        if step == 10:
            with pytest.raises(ValueError, match="must be a number"):
                troubled.update("a", 1, bad)
    assert troubled.weights("ab") == spared.weights("ab")


@pytest.mark.parametrize("kind", [GLRKLUCB, Exp3S, P1])
def test_evaluate_offline_counts_the_samples_that_it_used(kind):
    chance, policy = random.Random(1), kind(seed=1)
    logged = chance.choices("abc", k=3000)
    history = [
        (list("abc"), None, arm, chance.random() < 0.3 + 0.4 * (arm == "b")) for arm in logged
    ]
    total, used = bandit.evaluate_offline(policy, history)
    assert used == pytest.approx(1000, rel=0.1)
    assert 0.4 < total.get() / used < 0.75
    assert policy.ranking[0] == "b"
    if kind is P1:  # whose estimate is unbiased only with the propensities of the right pulls
        assert policy.backend.report()["estimate"] == pytest.approx(0.7, abs=0.08)


def latencies(policy, rounds=400):
    chance, pulled = random.Random(2), []
    for _ in range(rounds):
        pulled.append(arm := policy.pull(["a", "b"]))
        policy.update(arm, chance.gauss(200 if arm == "b" else 900, 100))
    return pulled


@pytest.mark.parametrize("name", sorted(set(bandit_policy.__all__) - {"StroquOOL"}))
def test_every_policy_takes_the_users_units_and_keeps_them_in_a_copy(name):
    kind = getattr(bandit_policy, name)
    options = next(kind._unit_test_params()) | ({"threshold": 500} if name == "Murphy" else {})
    options |= {"budget": 2000} if "model" in options else {}
    policy = kind(
        **options, seed=1, range=(100, 1000), lower_is_better=True, reward_obj=stats.Max()
    )
    pulled = latencies(policy, 150)
    assert policy.ranking == ["b", "a"]
    assert latencies(policy.clone(), 150) == pulled
    assert latencies(pickle.loads(pickle.dumps(policy)), 30) == latencies(policy, 30)


@pytest.mark.parametrize("units", [{"range": (0, 5000)}, {"continuous": True}])
def test_lower_is_better_steers_and_decides(units):
    assert latencies(GLRKLUCB(seed=1, lower_is_better=True, **units)).count("b") > 350
    policy = TrackAndStop(seed=1, lower_is_better=True, **units)
    latencies(policy, 100)
    assert policy.verdict == "b"


def test_errors_as_zeros_and_ones_take_lower_is_better_too():
    policy = GLRKLUCB(seed=1, lower_is_better=True)
    for _ in range(100):
        policy.update(arm := policy.pull("ab"), arm == "a")
    assert policy.ranking == ["b", "a"]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: GLRKLUCB(range=(5, 1)), "the lower one first"),
        (lambda: GLRKLUCB(range=5), "two finite numbers"),
        (lambda: GLRKLUCB(reward_scaler=object()), "give `range`"),
        (lambda: GLRKLUCB(rnage=(0, 1)), "no option 'rnage'"),
        (lambda: GLRKLUCB().update("a", 7), "give `range`"),
        (lambda: GLRKLUCB(range=(0, 9)).update("a", float("nan")), "must be a number"),
        (lambda: GLRKLUCB().update("a", 1, 1), "a label and a prediction"),
        (lambda: Exp3S(reward_obj=metrics.MAE()), "range, and the metric MAE gives none"),
        (lambda: KLUCB(reward_obj=metrics.Accuracy(), lower_is_better=True), "contradicts"),
        (lambda: GLRKLUCB(reward_obj=metrics.MAE(), lower_is_better=False), "contradicts"),
    ],
)
def test_a_mistake_is_named(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()
