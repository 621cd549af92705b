import json

import pytest

from tests.support.served import START, choice, outage, path_of, rewards

NAMES = [
    "a",
    "a/decision",
    "a/b/",
    "/",
    ".",
    "..",
    "a b+c",
    "50%2F",
    "?x=#",
    "größe 💳",
    "<b>\"'\\",
]


def test_any_name_reaches_its_own_experiment(serve):
    served = serve()
    served.feed([event for name in NAMES for event in rewards(f"in {name}", [1], name)])
    assert set(served.http.get("/v1/experiments").json()["experiments"]) == set(NAMES)
    for name in NAMES:
        assert list(served.experiment(name)["arms"]) == [f"in {name}"]
        assert served.experiment("-", experiment=name)["name"] == name
        assert choice(served.decide(name, f"in {name}").json()) == {
            "arm": f"in {name}",
            "propensity": 1,
        }
    assert served.http.get("/v1/experiments/a/b/").json()["name"] == "a/b/"


def test_a_change_restarts_the_mean_but_not_the_count(serve):
    served = serve()
    served.feed(rewards("a", [1] * 500 + [0] * 500, start=START))
    experiment = served.experiment()
    arm = experiment["arms"]["a"]
    assert (arm["count"], arm["reward"], arm["changes"], arm["weight"]) == (1000, 500, 1, 1)
    assert (arm["trials"], arm["mean"], arm["lower"]) == (500, 0, 0)
    assert arm["upper"] == pytest.approx(1 - 0.025 ** (1 / 500))
    assert arm["first_event_at"] == "2026-01-01T00:00:00Z"
    (change,) = experiment["history"]
    assert (change["started_index"], change["started_at"]) == (501, "2026-01-01T00:08:20Z")
    assert (change["mean_before"], change["detected_at"]) == (1, arm["changed_at"])


def test_figures_are_in_the_user_s_units(serve):
    served = serve("[defaults]\nrange = [100, 500]\nlower_is_better = true")
    served.feed(rewards("slow", [400] * 300) + rewards("quick", [150, 250] * 150))
    slow, quick = (served.experiment()["arms"][name] for name in ("slow", "quick"))
    assert (quick["mean"], quick["reward"]) == pytest.approx((200, 60_000))
    assert 100 < quick["index"] < quick["lower"] < 200 < quick["upper"] < slow["lower"] <= 400
    assert quick["weight"] > slow["weight"]


def test_what_is_unknown_is_null(serve):
    served = serve('[experiments.new]\narms = ["a", "b"]')
    text = served.http.get(path_of("new")).text
    arm = json.loads(text, parse_constant=pytest.fail)["arms"]["a"]
    assert (arm["count"], arm["mean"], arm["changed_at"], arm["weight"]) == (0, None, None, 0.5)


def test_experiments_are_listed_with_incidents_first(serve):
    served = serve()
    served.feed([e for n in range(700) for e in rewards("a", [1], f"Shop-{n:03}")] + outage("zoo"))

    def listed(**params):
        answer = served.http.get("/v1/experiments", params=params).json()
        return answer["total"], list(answer["experiments"])

    assert len(listed()[1]) == 701
    assert listed(limit=2) == (701, ["zoo", "Shop-000"])
    assert listed(search="shop-69", offset=8) == (10, ["Shop-698", "Shop-699"])
    (incident,) = served.experiment("zoo")["open_incidents"]
    assert incident["arms"] == ["a"]
    assert incident["summary"].startswith("zoo: a fell from")


def test_arms_are_listed_with_those_of_an_incident_first_and_then_the_busiest(serve):
    served = serve()
    served.feed([event for n in range(1200) for event in rewards(f"arm-{n}", [1])])
    served.feed([{"arm": "busy", "trials": 10_000, "reward": 9000}, *outage(arm="broken")])
    assert len(served.experiment()["arms"]) == 1202
    top = served.experiment(limit=3)
    assert (top["total"], list(top["arms"])) == (1202, ["broken", "busy", "arm-0"])
    found = served.experiment(search="ARM-1199")
    assert (list(found["arms"]), found["history"]) == (["arm-1199"], [])
