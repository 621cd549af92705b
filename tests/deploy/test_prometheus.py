import re
import subprocess

import pytest
import yaml

from tests.support.prometheus import SHIPPED, Scrape
from tests.support.served import Served
from tests.support.servers import require

RULES = (SHIPPED / "rules.yml").read_text()
ALERTS = {rule["alert"] for group in yaml.safe_load(RULES)["groups"] for rule in group["rules"]}


@pytest.mark.parametrize(
    "arguments", [("check", "config", "prometheus.yml"), ("test", "rules", "rules.test.yml")]
)
def test_promtool_is_content(arguments):
    command = [require("promtool"), *arguments]
    result = subprocess.run(command, cwd=SHIPPED, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_is_tested_both_firing_and_silent():
    tests = yaml.safe_load((SHIPPED / "rules.test.yml").read_text())["tests"]
    checks = {(c["alertname"], "exp_alerts" in c) for t in tests for c in t["alert_rule_test"]}
    assert checks == {(alert, fires) for alert in ALERTS for fires in (True, False)}


def test_every_alert_has_a_section_in_the_runbook():
    runbook = (SHIPPED.parents[1] / "docs" / "runbook.md").read_text()
    assert set(re.findall(r"^## (Rearm\w+)", runbook, re.MULTILINE)) == ALERTS


def test_the_rules_use_only_metrics_that_exist(tmp_path):
    with Served(tmp_path) as served:
        exported = re.findall(r"^# TYPE (\w+)", Scrape(served.http).text, re.MULTILINE)
    assert set(re.findall(r"rearm_\w+", RULES)) <= set(exported)
