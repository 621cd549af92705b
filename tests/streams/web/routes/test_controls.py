from tests.support.served import rewards

PATH = "/v1/experiments/default/overrides"


def test_an_override_holds_from_the_next_decision_and_is_on_show(serve):
    served = serve()
    served.feed(rewards("a", [1] * 500) + rewards("b", [0] * 500))
    for _ in range(3):
        served.decide()
        served.http.post(f"{PATH}?kind=drain&arm=a&seconds=60&reason=why").raise_for_status()
        assert served.decide().json()["arm"] == "b"
        assert served.http.post(f"{PATH}?kind=drain&arm=b").status_code == 409
        series = 'rearm_override_active{experiment="default",arm="a",kind="drain"} 1'
        assert series in served.http.get("/metrics").text
        assert served.experiment()["shares"] == {"a": {"min": 0, "max": 0}}
        served.http.delete(f"{PATH}?arm=a").raise_for_status()
        assert served.decide("default", "a").status_code == 200
    assert "rearm_override_active{" not in served.http.get("/metrics").text
    *_, last = served.experiment()["overrides"]
    assert last.pop("started_at") < last.pop("ended_at") < last.pop("until")
    assert last == {"arm": "a", "kind": "drain", "min": 0, "max": 0, "reason": "why"}


def test_a_bad_command_is_refused_with_its_cause(serve):
    served = serve()
    served.feed(rewards("a", [1]) + rewards("b", [1]))
    for query, status, problem in [
        ("arm=a", 400, "kind"),
        ("kind=drain", 400, "needs an `arm`"),
        ("kind=mute", 400, "needs `seconds`"),
        ("kind=mute&arm=a&seconds=1", 400, "takes no `arm`"),
        ("kind=pin&arm=a&max=1", 400, "takes no `min` or `max`"),
        ("kind=bound&arm=a&min=0.5&max=0.1", 400, "over the `max`"),
        ("kind=bound&arm=a&max=nan", 400, "max"),
        ("kind=drain&arm=a&seconds=inf", 400, "seconds"),
        ("kind=drain&arm=c", 404, "no arm 'c'"),
        ("kind=drain&arm=a&experiment=other", 404, "no experiment 'other'"),
    ]:
        answer = served.http.post(f"{PATH}?{query}")
        assert answer.status_code == status and problem in answer.json()["error"]
    assert served.experiment()["overrides"] == []
