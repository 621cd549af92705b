import numpy as np
import pytest

from streams.config.loading import load_settings
from streams.engine.view import EngineView
from tests.support.engine import cut, engine_for, eventful
from tests.support.incidents import restarted
from tests.support.receiver import Receiver
from tests.support.served import Served, outage, rewards
from tests.support.servers import wait_for

DRAIN = "/v1/experiments/default/overrides?kind=drain&arm=a"


@pytest.fixture
def served(tmp_path):
    with Served(tmp_path) as served:
        served.start_shard()
        served.feed(rewards("a", [1] * 50) + rewards("b", [0] * 50))
        yield served


def reload(served, config, **options):
    served.config.write_text(config)
    return served.http.post("/v1/reload", **options)


def test_padded_rewards_are_read_once_a_reload_declares_measurements(served):
    assert reload(served, "experiments.latency.continuous = true").status_code == 200
    served.feed([{"experiment": "latency", "arm": "a", "reward": "050"}])
    assert served.http.get("/v1/experiments/latency").json()["arms"]["a"]["reward"] == 50


def test_a_reload_leaves_an_engine_as_a_restart_would(tmp_path):
    before = """
        experiments.x = { policy = "track-and-stop" }
        experiments.z = { policy = "track-and-stop", delta = 0.1 }
    """
    after = """
        experiments.new = { arms = ["only"] }
        experiments.y = { policy = "track-and-stop", restart = "global", shares.arm-1.min = 0.5 }
        experiments.x = { policy = "track-and-stop", retired = ["arm-0"], delta = 0.2 }
    """
    first, second = cut(eventful(1, size=12_000), [6_000])
    running = engine_for(before)
    running.process(first)
    fresh, expected = restarted(running, after)
    (tmp_path / "rearm.toml").write_text(after)
    assert running.reload(load_settings(tmp_path / "rearm.toml")) == expected
    events = running.process(second).events
    assert events and events == fresh.process(second).events
    for name in ("x", "y", "z", "new"):
        own, other = (EngineView(engine).detail(name) for engine in (running, fresh))
        assert own.arms.names == other.arms.names
        assert np.allclose(own.weight, other.weight, atol=0.02)


@pytest.mark.parametrize(
    ("mistake", "problem"),
    [
        ("[oops", "is not valid TOML"),
        ("experiments.other.policy = 'none'", "none"),
        ("defaults.range = [0, 5]", "means nothing in other units"),
        ("hooks.h = {type = 'webhook', url = {env = 'NOT_SET'}}", "NOT_SET is empty"),
        ("token = {file = 'absent'}", "cannot read the secret"),
        ("defaults.shares.b.max = 0.5", "with the overrides in force"),
    ],
)
def test_a_bad_file_changes_nothing_and_shows_in_a_metric(served, mistake, problem):
    served.http.post(DRAIN).raise_for_status()
    before = served.daemon.settings
    answer = reload(served, f"defaults.restart = 'global'\n{mistake}")
    assert answer.status_code == 422 and problem in answer.json()["error"]
    assert served.daemon.settings is before
    assert served.decide().json()["arm"] == "b"
    assert "rearm_config_last_reload_successful 0" in served.http.get("/metrics").text
    assert problem in served.http.get("/v1/status").text
    reload(served, "").raise_for_status()
    assert "rearm_config_last_reload_successful 1" in served.http.get("/metrics").text


def test_keys_that_need_a_restart_are_named_and_the_rest_apply(served):
    assert served.decide().json()["arm"] in "ab"
    answer = reload(served, "fields.arm = 'route'\nlimits.arms = 9\ndefaults.retired = ['a']")
    assert answer.json()["needs_restart"] == ["fields.arm", "limits.arms"]
    assert served.decide().json()["propensity"] == 1
    served.feed(rewards("b", [1]))
    assert served.experiment()["arms"]["b"]["count"] == 51
    assert 'rearm_config_restart_needed{key="fields.arm"} 1' in served.http.get("/metrics").text


def test_a_hook_whose_secret_is_mended_gets_what_has_waited(served, tmp_path):
    with Receiver(answer=503) as broken, Receiver() as mended:
        (tmp_path / "url").write_text(broken.url)
        config = f"hooks.pager = {{type = 'webhook', url.file = '{tmp_path / 'url'}'}}"
        reload(served, config).raise_for_status()
        served.feed(outage("other"))
        wait_for(lambda: broken.requests)
        (tmp_path / "url").write_text(mended.url)
        reload(served, config).raise_for_status()
        assert [event["type"] for event in wait_for(mended.accepted)] == ["incident.opened"]


def test_beyond_loopback_a_change_needs_a_token_which_a_reload_can_replace(tmp_path, monkeypatch):
    with Served(tmp_path, listen="0.0.0.0:0") as served:
        served.http.base_url = served.web.url.replace("0.0.0.0", "127.0.0.1")
        served.start_shard()
        served.feed(rewards("a", [1]) + rewards("b", [1]))
        assert served.decide().status_code == 200
        paths = served.http.get("/openapi.json").json()["paths"]
        changes = [(method, path) for path in paths for method in paths[path] if method != "get"]
        assert len(changes) >= 5
        assert {served.http.request(*change).status_code for change in changes} == {403}
        for token, stale in [("first", "none"), ("second", "first")]:
            monkeypatch.setenv("REARM_TOKEN", token)
            served.web.reloader.reload()
            assert {served.http.request(*c, auth=("", stale)).status_code for c in changes} == {401}
            assert served.http.post(DRAIN, auth=("", token)).status_code == 200
