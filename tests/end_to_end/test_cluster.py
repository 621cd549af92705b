import json
from contextlib import ExitStack

from tests.support.daemon import RunningDaemon, rearm


def rewards(experiment, count):
    """The arm "good" always pays, and "bad" never."""
    return [
        {"experiment": experiment, "arm": arm, "reward": arm == "good"}
        for arm in ["good", "bad"] * count
    ]


def config(broker, topic, more):
    return (
        f'[kafka]\nbrokers = "{broker.address}"\ntopic = "{topic}"\nfrom_beginning = true\n{more}'
    )


def chooses(daemon, experiment, *arms):
    answer = daemon.http.get(f"/v1/experiments/{experiment}/decision", params={"arm": arms})
    return answer.status_code == 200 and answer.json()["propensity"] > 0.8 and answer.json()["arm"]


def test_local_state_moves_to_kafka_and_a_standby_takes_over(broker, tmp_path):
    topic = broker.topic(2)
    broker.produce(topic, rewards("pay", 100))
    with RunningDaemon(
        tmp_path / "alone", config=config(broker, topic, f'weights_topic = "{topic}-w"')
    ) as alone:
        alone.wait_for(lambda: alone.counts("pay") == {"good": 100, "bad": 100})
        alone.wait_for(
            lambda: any(json.loads(r.value)["events"] == 200 for r in broker.read(f"{topic}-w"))
        )
        assert alone.stop() == 0
    move = ["--config", alone.folder / "rearm.toml", "--state", alone.state]
    assert rearm("state", "to-kafka", *move).returncode == 0

    shared = config(broker, topic, 'state = "kafka"\nsession_seconds = 3')
    with (
        RunningDaemon(tmp_path / "active", config=shared) as active,
        RunningDaemon(tmp_path / "standby", config=shared) as standby,
    ):
        broker.produce(topic, rewards("pay", 50))
        active.wait_for(lambda: active.counts("pay") == {"good": 150, "bad": 150})
        assert "goes on after 200 events" in active.log
        standby.wait_for(lambda: chooses(standby, "pay") == "good")
        assert chooses(standby, "pay", "bad") == "bad"
        decision = standby.http.get("/v1/experiments/pay/decision").json()
        assert {"decision_id", "timestamp"} < decision.keys()
        assert standby.status("/v1/experiments/other/decision") == 404
        assert 'experiment="pay"' not in standby.http.get("/metrics").text
        status = standby.http.get("/v1/status").json()
        assert (status["standby"], status["owners"]) == (True, [{"shard": 0, "url": active.url}])

        assert standby.status("/v1/experiments/pay/decision?arm=good&arm=unknown") == 400

        # The standby's settings are newer than the owner's, and then the same again.
        for retired, choice in (('["good"]', "bad"), ("[]", "good")):
            (standby.folder / "rearm.toml").write_text(f"defaults.retired = {retired}\n{shared}")
            assert standby.http.post("/v1/reload").json()["clustered"]
            standby.wait_for(lambda: chooses(standby, "pay") == choice)  # noqa: B023

        drain = "/v1/experiments/pay/overrides?kind=drain&arm="
        assert standby.http.post(f"{drain}good").status_code == 200
        assert chooses(active, "pay") == "bad"
        standby.wait_for(lambda: chooses(standby, "pay") == "bad")
        assert standby.http.post(f"{drain}bad").status_code == 409

        def incidents(daemon):
            found = daemon.http.get("/v1/incidents").json()["incidents"]
            return [(each["id"], each["opening"], each["timeline"]) for each in found]

        known = active.wait_for(lambda: incidents(active))  # of the arm "bad"
        active.kill()
        broker.produce(topic, rewards("pay", 25))
        standby.wait_for(lambda: standby.counts("pay") == {"good": 175, "bad": 175})
        assert chooses(standby, "pay") == "bad"
        assert [each["arm"] for each in standby.experiment("pay")["overrides"]] == ["good"]
        assert incidents(standby) == known
        history = standby.http.get("/v1/experiments/pay/history").json()
        assert sum(history["overall"]["trials"]) == 350
        assert standby.stop() == 0


def test_shards_spread_and_a_split_experiment_is_reported(broker, tmp_path):
    topic = broker.topic(2)
    listed = '[experiments.new]\narms = ["only"]\n[experiments.e1]\narms = ["good", "bad"]'
    shared = config(broker, topic, f'state = "kafka"\nshards = 2\n{listed}')
    for partition in (0, 1):
        broker.produce(topic, rewards(f"e{partition}", 100), partitions=[partition] * 200)
    with ExitStack() as stack:
        first, second = (
            stack.enter_context(RunningDaemon(tmp_path / name, config=shared)) for name in "ab"
        )

        def totals():
            return sorted(
                [sum(daemon.counts(name).values()) for name in ("e0", "e1")]
                for daemon in (first, second)
            )

        second.wait_for(lambda: totals() == [[0, 200], [200, 0]], "one shard each")
        for daemon in (first, second):
            for name, arm in {"e0": "good", "e1": "good", "new": "only"}.items():
                daemon.wait_for(lambda: chooses(daemon, name) == arm)  # noqa: B023
            # One of the two owns e1, and both know it from their settings.
            pin = "/v1/experiments/e1/overrides?kind=pin&arm=bad"
            assert daemon.http.post(pin).status_code == 200
            daemon.wait_for(lambda: chooses(first, "e1") == chooses(second, "e1") == "bad")
            assert daemon.http.delete("/v1/experiments/e1/overrides?arm=bad").status_code == 200
            assert daemon.http.post(f"{pin}&experiment=new").status_code == 409
        assert "is split" not in first.log + second.log

        broker.produce(topic, rewards("e0", 1), partitions=[1, 1])
        first.wait_for(lambda: "'e0' is split between shards" in first.log)
        assert "rearm_split_experiments 1" in first.http.get("/metrics").text
