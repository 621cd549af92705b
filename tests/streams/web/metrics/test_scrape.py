import math
import re
import subprocess
import time
from pathlib import Path

import pytest

from streams.batch import Reason
from tests.support.prometheus import Scrape
from tests.support.served import START, Served, outage, rewards
from tests.support.servers import free_port, require, wait_for

AWKWARD = 'a "b" \\n {c},=é'


def test_a_scrape_has_the_figures_of_the_api_and_passes_promtool(serve):
    served = serve('[experiments.new]\narms = ["unheard"]')
    served.feed(outage(AWKWARD, AWKWARD) + rewards("ones", [1] * 999) + rewards("zeros", [0] * 999))
    scrape = Scrape(served.http)
    checked = subprocess.run(
        [require("promtool"), "check", "metrics"], input=scrape.text, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stderr) == (0, "")
    assert all(math.isfinite(sample.value) for sample in scrape.samples)

    experiment = served.experiment(AWKWARD)
    for field, name in {
        "count": "rewards_total",
        "reward": "cumulative_reward",
        "mean": "mean",
        "lower": "mean_lower_bound",
        "upper": "mean_upper_bound",
        "index": "index",
        "weight": "weight",
        "share": "traffic_share",
        "changes": "changes_total",
        "expected": "expected_mean",
        "smallest_fall": "smallest_paging_fall",
    }.items():
        value = scrape.value(f"rearm_arm_{name}", experiment=AWKWARD, arm=AWKWARD)
        assert value == experiment["arms"][AWKWARD][field]
    assert START + 3000 < scrape.value("rearm_arm_last_change_timestamp_seconds") < START + 3100
    (incident,) = scrape.series("rearm_incident_info", experiment=AWKWARD)
    assert incident.labels["summary"] == experiment["open_incidents"][0]["summary"]
    assert scrape.value("rearm_arm_changes_total", arm="unheard") == 0
    assert scrape.value("rearm_arm_mean", arm="unheard") is None
    assert scrape.value("rearm_events_total") == 3300 + 2 * 999
    assert scrape.value("rearm_batch_duration_seconds_bucket", le="+Inf") == 1
    assert scrape.value("rearm_checkpoint_timestamp_seconds") == pytest.approx(time.time(), abs=250)


def test_every_metric_is_documented(serve):
    exported = set(re.findall(r"^# TYPE (\w+)", Scrape(serve().http).text, re.MULTILINE))
    page = (Path(__file__).parents[4] / "docs" / "metrics.md").read_text()
    assert set(re.findall(r"^\| `(rearm_\w+)`", page, re.MULTILINE)) == {
        name for name in exported if not name.startswith("rearm_process_")
    }


def test_rejects_are_counted_by_reason_from_zero(serve):
    served = serve("[limits]\narms_per_experiment = 2")
    before = Scrape(served.http).series("rearm_rejected_events_total")
    assert {s.labels["reason"]: s.value for s in before} == dict.fromkeys(Reason, 0)
    served.feed([b"{", *(event for arm in "abc" for event in rewards(arm, [1]))])
    scrape = Scrape(served.http)
    assert scrape.value("rearm_rejected_events_total", reason="malformed") == 1
    assert scrape.value("rearm_rejected_events_total", reason="too_many_arms") == 1
    assert scrape.value("rearm_limit_usage_ratio", limit="arms_per_experiment") == 1


def test_a_failing_source_hook_and_request_show(serve):
    served = serve(f'[hooks.down]\ntype = "webhook"\nurl = "http://127.0.0.1:{free_port()}"')
    served.feed(outage(start=None))
    status = served.daemon.shards[0].source.status
    status.connected, status.problem = False, 'no "broker"\nanswers'
    served.decide("unknown")
    wait_for(lambda: Scrape(served.http).value("rearm_hook_failures_total", reason="unreachable"))
    scrape = Scrape(served.http)
    assert scrape.value("rearm_hook_waiting_events", hook="down") == 1
    assert scrape.value("rearm_source_connected") == 0
    assert scrape.value("rearm_source_problem_info", problem=status.problem) == 1
    assert scrape.value("rearm_http_requests_total", code="404") == 1


def test_a_backend_s_numbers_are_metrics(serve):
    served = serve('[experiments.price]\npolicy = "stroquool"\noptions = { box = [[5, 10]] }')
    report = served.experiment("price")["report"]
    series = Scrape(served.http).series("rearm_backend_report", experiment="price")
    numbers = {key: value for key, value in report.items() if isinstance(value, int | float)}
    assert numbers
    assert {sample.labels["figure"]: sample.value for sample in series} == numbers


def test_the_cap_spares_small_experiments_and_traffic_does_not_move_it(serve):
    served = serve("[limits]\nmetric_arms = 10")

    def shown():
        series = Scrape(served.http).series("rearm_arm_weight")
        return [(sample.labels["experiment"], sample.labels["arm"]) for sample in series]

    served.feed([event for user in range(500) for event in rewards(user, [1], "flood")])
    served.feed([event for arm in "abc" for event in rewards(arm, [1], "shop")])
    before = shown()
    assert before == [("flood", str(n)) for n in range(7)] + [("shop", arm) for arm in "abc"]
    assert Scrape(served.http).value("rearm_omitted_arms") == 493
    served.feed(rewards(499, [1] * 50, "flood") + rewards(500, [1], "flood"))
    assert shown() == before


def test_an_open_incident_is_never_left_out(serve):
    served = serve("[limits]\nmetric_arms = 5")
    served.feed([event for n in range(50) for event in rewards("a", [1], f"old-{n}")])
    served.feed(outage("late") + outage("later"))
    scrape = Scrape(served.http)
    for name in ("late", "later"):
        assert scrape.value("rearm_incident_info", experiment=name) == 1
    assert scrape.value("rearm_arm_mean", experiment="late") < 0.5
    assert scrape.value("rearm_omitted_experiments") == 45


def test_a_listed_experiment_has_the_series_of_the_shard_with_its_events(serve):
    config = """
    kafka = { brokers = "127.0.0.1:1", topic = "unused", state = "kafka", shards = 3 }
    experiments = { here = { arms = ["a"] }, elsewhere = { arms = ["a"] } }
    """
    served = serve(config, shards=2)
    served.feed(rewards("a", [1, 1], "here"), shard=0)
    scrape = Scrape(served.http)
    (series,) = scrape.series("rearm_arm_rewards_total")
    assert (series.labels["experiment"], series.value) == ("here", 2)
    assert [sample.value for sample in scrape.series("rearm_events_total")] == [2, 0]


def test_running_totals_are_withheld_until_a_restored_shard_has_caught_up(tmp_path):
    totals = {
        "rearm_events_total": {},
        "rearm_rejected_events_total": {"reason": "malformed"},
        "rearm_experiment_events_total": {},
        "rearm_arm_rewards_total": {},
        "rearm_arm_cumulative_reward": {},
    }
    with Served(tmp_path) as served:
        served.start_shard()
        served.feed(rewards("a", [1] * 10))
    with Served(tmp_path) as served:
        shard = served.start_shard(caught_up=False)
        served.feed(rewards("a", [1] * 5))
        scrape = Scrape(served.http)
        assert {scrape.value(name, **labels) for name, labels in totals.items()} == {None}
        assert scrape.value("rearm_arm_mean") == 1
        shard.source.status.caught_up = True
        wait_for(lambda: not shard.recounting)
        scrape = Scrape(served.http)
        assert [scrape.value(name, **labels) for name, labels in totals.items()] == [
            15,
            0,
            15,
            15,
            15,
        ]
