"""Incidents and history in the API and on the command line."""

import json
import re
import time

import pytest
from click.testing import CliRunner

from streams.cli.main import main
from streams.engine.past import PastView
from tests.streams.state.test_snapshot import Saved
from tests.support.engine import batch_of
from tests.support.receiver import Receiver
from tests.support.served import START, outage, path_of, rewards
from tests.support.servers import wait_for

HEALTHY = [1] * 19 + [0]


def listed(served, **query):
    return served.http.get("/v1/incidents", params=query).raise_for_status().json()["incidents"]


def restart(served):
    served.daemon.stop_shard(0)
    served.start_shard()


def test_an_incident_stays_current_and_is_on_record_through_restarts(serve):
    served = serve()
    served.feed(outage("shop"))
    restart(served)
    [first] = listed(served)
    [opening], [now] = first["opening"]["troubles"], first["troubles"]
    assert (first["arms"], first["resolved_at"], now["condition"]) == (["a"], None, "fallen")
    assert opening["trials"] < 30 < 270 < now["trials"]
    assert now["mean"] == pytest.approx(1 / 3, abs=0.02)
    assert first["cost"] == pytest.approx(300 * (0.95 - 1 / 3), rel=0.05)
    assert first["began_at"] < first["opened_at"]

    served.feed(rewards("a", HEALTHY * 10, "shop", START + 3_300))
    [second] = listed(served)
    assert "a is back at 9" in second["summary"]
    assert second["troubles"][0]["condition"] == "recovering"
    assert second["opening"] == first["opening"]

    served.feed(rewards("a", HEALTHY * 200, "shop", START + 3_500))
    restart(served)
    [last] = listed(served)
    assert [entry["step"] for entry in last["timeline"]] == ["opened", "recovering", "resolved"]
    assert (last["resolved_at"], last["reason"]) == (last["timeline"][-1]["at"], "recovered")
    assert last["cost"] == pytest.approx(first["cost"], rel=0.05)
    assert served.http.get(f"/v1/incidents/{last['id']}").json() == last
    assert listed(served, state="open") == listed(served, experiment="other") == []


def test_a_silence_that_ended_is_on_record(serve):
    served = serve()
    served.feed(rewards("a", HEALTHY * 200, start=START))
    served.feed(rewards("a", HEALTHY * 600, start=START + 6_000))
    [incident] = listed(served)
    assert incident["opening"]["troubles"][0]["condition"] == "silent"
    assert "rewards are coming again" in incident["summary"]
    assert incident["resolved_at"] > incident["opened_at"]


@pytest.mark.parametrize("units", ["range = [0, 200]", "continuous = true"])
def test_figures_and_history_are_in_the_users_units(serve, units):
    served = serve(f"defaults = {{ {units}, lower_is_better = true }}")
    served.feed(rewards("a", [10, 30] * 1500 + [170, 190] * 150, start=START))
    [incident] = listed(served)
    assert incident["troubles"][0]["mean"] == pytest.approx(180, rel=0.05)
    assert incident["cost"] == pytest.approx(300 * 160, rel=0.1)
    query = {"step": 60, "arm": ["a", "unknown"]}
    history = served.http.get(f"{path_of('default')}/history", params=query).json()
    series = history["arms"]["a"]
    assert series["trials"] == history["overall"]["trials"] == [60] * 55
    assert series["mean"] == pytest.approx([20] * 50 + [180] * 5)
    assert series["expected"] == pytest.approx([20] * 55, rel=0.25)
    assert incident["cost_unit"] == "rewards"
    assert history["unrecorded"] == ["unknown"]


def test_past_incidents_go_after_half_a_year_or_for_want_of_room():
    def resolve(saved, name, now):
        values = HEALTHY * 50 + [0] * 50 + HEALTHY * 150
        saved.process(batch_of("a", values, experiments=name), now)
        return Saved("limits.past_incident_bytes = 3000", saved.records)

    def kept(saved):
        return [each.experiment for each in PastView(saved.engine).incidents()[1]]

    saved = Saved()
    for number in range(8):
        saved = resolve(saved, str(number), float(START + number))
    assert kept(saved) == ["5", "6", "7"]
    saved.engine.expire(START + 6.5 + 186 * 86_400)
    saved.save()
    assert kept(Saved("", saved.records)) == ["7"]


@pytest.mark.parametrize("public", [None, "https://ops.example/rearm/"])
def test_hooks_carry_the_link(serve, public):
    with Receiver() as webhook, Receiver() as alertmanager:
        served = serve(
            f"hooks.a = {{ type = 'webhook', url = '{webhook.url}' }}\n"
            f"hooks.b = {{ type = 'alertmanager', url = '{alertmanager.url}' }}\n"
            + (f"public_url = '{public}'" if public else "")
        )
        served.feed(outage(start=None))
        wait_for(lambda: webhook.accepted() and alertmanager.accepted(), "the hooks")
        [incident] = listed(served)
        link = f"{public or served.web.url + '/'}#?incident={incident['id']}"
        assert webhook.accepted()[0]["url"] == incident["url"] == link
        assert alertmanager.accepted()[0][0]["generatorURL"] == link


def test_the_command_lists_them_and_shows_one(serve):
    served = serve()

    def run(*arguments):
        result = CliRunner().invoke(main, ["incidents", "--listen", served.address, *arguments])
        return result.output

    assert run() == "No incidents.\n"
    served.feed(outage("shop\x1b[2J") + outage("other"))
    assert run().count("OPEN") == 2
    assert "shop\\x1b[2J: a fell from an expected 9" in run()
    assert "And 1 more" in run("--limit", "1")
    incident = json.loads(run("other", "--json"))
    assert "UTC  opened      other: a fell" in run("--id", incident["id"])
    assert "no such incident" in run("--id", "unknown")


def two_arms(seconds, start, a=0.95, b=0.95, every=2):
    """One event a second, of which `a` has one in `every`."""
    arms = ["b" if n % every else "a" for n in range(seconds)]
    wins = [n * 0.618034 % 1 < (a if arm == "a" else b) for n, arm in enumerate(arms)]
    return [rewards(arms[n], [int(wins[n])], start=start + n)[0] for n in range(seconds)]


@pytest.mark.parametrize(
    ("every", "told"), [(2, "a, with 50% of the traffic, fell"), (12, "a fell")]
)
def test_a_page_gives_the_share_only_if_it_held_during_the_fall(serve, every, told):
    served = serve("defaults.incidents.silence = false")
    served.feed(two_arms(3_000, START) + two_arms(600, START + 3_000, a=0.1, every=every))
    [incident] = listed(served)
    assert incident["opening"]["summary"].startswith(f"default: {told}")


def test_a_cost_names_all_its_arms_and_a_drain_ends_the_incident_as_drained(serve):
    served, start = serve(), int(time.time()) - 3_700
    served.feed(two_arms(3_000, start) + two_arms(200, start + 3_000, a=0.1))
    served.feed(two_arms(200, start + 3_200) + two_arms(200, start + 3_400, b=0.1))
    [incident] = listed(served)
    assert re.search(r"b fell .*; affected earlier: a; .* whole incident", incident["summary"])

    served.feed(outage("solo", start=start + 300))
    served.feed(rewards("b", [1], "solo", start + 3_600))
    drain = served.http.post(f"{path_of('solo')}/overrides", params={"kind": "drain", "arm": "a"})
    [incident] = listed(served, experiment="solo")
    assert incident["reason"] == "drained" and "solo: a was drained" in incident["summary"]
    assert incident["resolved_at"] == drain.json()["overrides"][0]["started_at"]


def test_old_events_that_were_only_just_read_are_stale(serve):
    served = serve()
    served.feed(rewards("a", [1], start=int(time.time()) - 86_400))
    [trouble] = served.http.get("/v1/status").json()["troubles"]
    assert (trouble["kind"], "24 hours old" in trouble["summary"]) == ("stale", True)
    served.feed(rewards("a", [1], "without times"))
    assert served.http.get("/v1/status").json()["troubles"] == []
