import json
import math
import re
from string import Template

import yaml

from deploy.grafana.generate import FOLDER, dashboards
from tests.support.prometheus import Prometheus
from tests.support.receiver import Receiver
from tests.support.served import Served, outage, rewards
from tests.support.servers import wait_for

CONFIG = """
token = { env = "TEST_TOKEN" }
hooks.main = { type = "webhook", url = "$url" }
experiments.shop = { policy = "murphy", options = { threshold = 0.97 } }
"""
VARIABLES = {"experiment": "shop", "__rate_interval": "1m", "__range": "1h"}


def committed():
    return {path.name: path.read_text() for path in FOLDER.iterdir()}


def test_the_committed_dashboards_are_current():
    assert committed() == dashboards(), "run: python -m deploy.grafana.generate"


def test_provisioning_finds_the_dashboards_and_prometheus():
    def read(path):
        return yaml.safe_load((FOLDER.parent / path).read_text())

    services = read("../compose.yaml")["services"]
    (provider,) = read("provisioning/dashboards/rearm.yaml")["providers"]
    assert (
        f"./grafana/dashboards:{provider['options']['path']}:ro" in services["grafana"]["volumes"]
    )
    (source,) = read("provisioning/datasources/prometheus.yaml")["datasources"]
    host, port = source["url"].removeprefix("http://").split(":")
    assert services[host]["ports"][0].endswith(port)
    boards = [json.loads(text) for text in committed().values()]
    assert len({board["uid"] for board in boards}) == len(boards) == 3
    assert not any("id" in board for board in boards)


def test_every_query_returns_data_from_a_real_prometheus(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_TOKEN", "secret")
    boards = [json.loads(text) for text in committed().values()]
    asked = [target for board in boards for panel in board["panels"] for target in panel["targets"]]
    asked += [each for board in boards for each in board["annotations"].get("list", [])]
    variables = [v for board in boards for v in board["templating"]["list"] if v["type"] == "query"]
    assert variables

    with (
        Receiver() as webhook,
        Served(tmp_path, Template(CONFIG).substitute(url=webhook.url)) as served,
    ):
        served.start_shard()
        served.feed(outage("shop"))
        served.feed(rewards("b", [1, 0] * 20, "shop"))
        override = {"kind": "bound", "arm": "b", "min": 0.1}
        served.http.post(
            "/v1/experiments/shop/overrides", params=override, auth=("", "secret")
        ).raise_for_status()
        with Prometheus(tmp_path, served.address, token="secret") as prometheus:

            def answered(query):
                series = prometheus.query(Template(query["expr"]).substitute(VARIABLES))
                legend = query.get("legendFormat", query.get("titleFormat", ""))
                named = set(re.findall(r"{{(\w+)}}", legend))
                if any(math.isfinite(value) and named <= labels.keys() for labels, value in series):
                    return True
                served.feed([*rewards("b", [1, 0], "shop"), b"a reject"])  # rates need traffic
                return False

            for query in asked:
                wait_for(lambda query=query: answered(query), query["expr"])
            for variable in variables:
                parts = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
                assert prometheus.label_values(*parts) == [VARIABLES[variable["name"]]]
            ((alert, _),) = prometheus.wait_for('ALERTS{alertstate="firing"}')
            assert (alert["alertname"], alert["experiment"]) == ("RearmIncidentOpen", "shop")
