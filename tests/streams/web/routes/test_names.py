"""Spellings and segments, through the routes."""

from tests.support.prometheus import Scrape
from tests.support.served import rewards

SEGMENTS = """
fields = { experiment = ["merchant", "card.brand"], arm = ["route", "try"] }
experiments."acme/visa".arms = ["x/1"]
experiments."a%2Fb/decision".arms = ["x%2Fy/1", "x/2"]
experiments.whole.arms = ["x"]
"""


def test_a_segment_is_found_and_has_its_labels(serve):
    served, name = serve(SEGMENTS), "a%2Fb/decision"
    assert served.experiment(name)["labels"] == {"merchant": "a/b", "card.brand": "decision"}
    assert "labels" not in served.experiment("whole")
    assert served.decide(name, "x%2Fy/1").json()["arm"] == "x%2Fy/1"
    assert served.http.get("/v1/experiments/acme/visa/decision").json()["arm"] == "x/1"
    assert served.http.get("/v1/experiments/-", params={"experiment": name}).json()["name"] == name
    assert [series.labels for series in Scrape(served.http).series("rearm_segment_info")] == [
        {"experiment": "acme/visa", "merchant": "acme", "card_brand": "visa"},
        {"experiment": name, "merchant": "a/b", "card_brand": "decision"},
    ]


def test_segments_keep_within_the_cap_on_series(serve):
    scrape = Scrape(serve(SEGMENTS + "limits.metric_arms = 1").http)
    assert scrape.value("rearm_segment_info") == scrape.value("rearm_experiment_info") == 1


def test_any_spelling_finds_a_name_and_a_decision_keeps_the_callers(serve):
    served = serve('experiments."1.0".arms = ["2.0"]\nexperiments."cafe\\u0301".arms = ["a"]')
    served.feed(rewards("2", [1], "1"))
    experiment = served.experiment("1")
    assert (experiment["name"], experiment["arms"]["2.0"]["count"]) == ("1.0", 1)
    assert served.decide("1").json()["arm"] == "2.0"
    for _ in range(10):
        assert served.decide("1", "2").json()["arm"] == "2"
    left_out = served.daemon.exclusions.left_out
    assert left_out("1.0", "other") and not left_out("1.0", "2.0")
    assert served.http.get("/v1/experiments", params={"search": "\u00e9"}).json()["total"] == 1
