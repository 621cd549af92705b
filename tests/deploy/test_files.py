"""The deployment files, as far as they can be checked without a container engine."""

import shlex
import subprocess
from pathlib import Path

import click
import pytest
import yaml

from streams.cli.main import main
from streams.config.loading import load_settings
from tests.support.servers import require

DEPLOY = Path(__file__).parents[2] / "deploy"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
DEPLOYMENT = yaml.safe_load((DEPLOY / "kubernetes" / "deployment.yaml").read_text())
UNIT = (DEPLOY / "systemd" / "rearm.service").read_text()


def test_compose_publishes_ports_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)


def test_compose_mounts_files_that_exist():
    mounts = [mount for service in SERVICES.values() for mount in service.get("volumes", [])]
    paths = [DEPLOY / mount.split(":")[0] for mount in mounts if mount.startswith("./")]
    assert paths and not [path for path in paths if not path.exists()]


def test_compose_traffic_goes_where_the_daemon_reads():
    kafka = load_settings(DEPLOY / "rearm.toml").kafka
    assert {kafka.brokers, kafka.topic} < set(SERVICES["traffic"]["command"])
    assert kafka.brokers in SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]


def test_pods_keep_their_state_in_kafka():
    assert load_settings(DEPLOY / "kubernetes" / "rearm.toml").kafka.state == "kafka"


@pytest.mark.parametrize(
    "words",
    [
        SERVICES["rearm"]["command"],
        SERVICES["traffic"]["command"],
        DEPLOYMENT["spec"]["template"]["spec"]["containers"][0]["args"],
        shlex.split(UNIT.partition("ExecStart=")[2].splitlines()[0])[1:],
    ],
)
def test_every_command_line_parses(words):
    name, *arguments = words
    parsed = main.get_command(click.Context(main), name).make_context(name, arguments)
    assert any(parsed.params.values())


@pytest.mark.parametrize(
    ("alert", "receiver"), [("RearmIncident", "pager"), ("RearmIncidentOpen", "tickets")]
)
def test_an_incident_pages_once(alert, receiver):
    config = f"--config.file={DEPLOY / 'alertmanager' / 'alertmanager.yml'}"
    labels = f"alertname={alert}", "severity=critical"
    command = [require("amtool"), "config", "routes", "test", config, *labels]
    assert subprocess.check_output(command, text=True).strip() == receiver


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / "rearm.service"
    unit.write_text(UNIT.replace("/opt/rearm/bin/rearm", require("true")))
    command = [require("systemd-analyze"), "verify", unit]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "rearm.service" not in result.stderr


def test_a_pod_serves_on_while_the_service_forgets_it():
    pod = DEPLOYMENT["spec"]["template"]["spec"]
    sleep = pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert 5 <= sleep <= pod["terminationGracePeriodSeconds"] - 30
    assert DEPLOYMENT["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
