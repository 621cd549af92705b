"""The runbook's steps, as they are written there, on one daemon."""

import os
import re
import shlex
import signal
from pathlib import Path

from click.testing import CliRunner

from streams.cli.main import main
from tests.support.daemon import RunningDaemon, append_events
from tests.support.receiver import Receiver

RUNBOOK = (Path(__file__).parents[2] / "docs" / "runbook.md").read_text()
ARMS = A, B, C = ["gateway-a", "gateway-b", "gateway-c"]


def rewards(count, failing=None):
    """The first arm is the best, unless it is failing."""
    return [
        {"experiment": "checkout", "arm": arm, "reward": arm != failing and i % 20 > rank * 3}
        for i in range(count)
        for rank, arm in enumerate(ARMS)
    ]


def test_the_steps_of_the_runbook(tmp_path, monkeypatch):
    steps = re.findall(r"^rearm (.*)", RUNBOOK, re.MULTILINE)
    [retirement] = re.findall(r"```toml\n(.*?)```", RUNBOOK, re.DOTALL)
    log, settings = tmp_path / "rewards.jsonl", tmp_path / "rearm.toml"
    append_events(log, rewards(1_000))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REARM_TOKEN", "a secret")
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}

    with Receiver() as pager:
        hook = f'hooks.pager = {{ type = "webhook", url = "{pager.url}" }}\n'
        config = f"{hook}experiments.checkout.arms = {ARMS}"
        with RunningDaemon(tmp_path, "--follow", log, config=config, env=env) as daemon:
            daemon.http.headers["authorization"] = "Bearer a secret"
            monkeypatch.setenv("REARM_LISTEN", daemon.address)

            def run(line, status=0):
                result = CliRunner().invoke(main, shlex.split(line))
                assert result.exit_code == status, result.output
                return result.output

            def step(command):
                assert steps[0].startswith(command)
                return run(steps.pop(0))

            def weight(arm):
                return daemon.experiment("checkout")["arms"][arm]["weight"]

            def hears(*types):
                """Wait for these, and nothing else, since the last call."""

                def news():  # a kill may repeat an event
                    return [*{each["id"]: each for each in pager.accepted()}.values()][len(heard) :]

                daemon.wait_for(lambda: len(news()) >= len(types), f"{types}", seconds=30)
                assert [each["type"] for each in news()] == list(types)
                heard.extend(news())

            heard = []
            daemon.wait_for_count(3_000, "checkout")
            append_events(log, rewards(100, failing=A))
            hears("incident.opened")
            assert "drain gateway-a until 20" in step("drain")
            hears("override.started", "incident.resolved")
            assert heard[1]["reason"] == "the provider is down"
            daemon.kill()
            daemon.start()
            assert weight(A) == 0

            step("bound")
            assert 0.05 <= weight(A) <= 0.1
            assert "no override is in force" in step("restore")
            step("pin")
            assert weight(B) == 1
            assert "add up to more than 1" in run(f"pin checkout {C}", status=2)
            assert len(step("overrides").splitlines()) == 3
            step("restore")
            run(f"drain checkout {C} --for 0.2s")
            hears(*["override.ended", "override.started"] * 3, "override.ended")
            assert heard[-1]["ending"] == "expired"

            step("mute")
            append_events(log, rewards(100, failing=A))
            daemon.wait_for(lambda: daemon.experiment("checkout")["open_incidents"])
            assert "rearm_incident_info{" not in daemon.http.get("/metrics").text
            step("restore")
            hears("override.started", "override.ended", "incident.opened")

            settings.write_text(hook + retirement)
            step("check")
            assert step("reload") == "The settings were reloaded.\n"
            assert weight(A) == 0
            hears("incident.resolved")
            assert not steps

            settings.write_text(hook + retirement + "flor = 0.3")
            daemon.process.send_signal(signal.SIGHUP)
            daemon.wait_for(lambda: "did you mean `floor`" in daemon.log)
            assert "did you mean `floor`" in run(f"reload --config {settings}", status=2)
            settings.write_text(hook + retirement + "floor = 0.3")
            daemon.process.send_signal(signal.SIGHUP)
            daemon.wait_for(lambda: weight(C) >= 0.3)
            monkeypatch.delenv("REARM_TOKEN")
            assert "give its token" in run(f"drain checkout {B}", status=2)
            assert daemon.stop() == 0
