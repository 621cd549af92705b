"""Has a release write the fixture of its format, and record how it goes on from there itself.

python -m tests.support.released.write CHECKOUT_OF_THE_RELEASE tests/data/state-format-N
"""

import json
import os
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.support.kafka import Broker
from tests.support.receiver import Receiver
from tests.support.released import observe, scenario
from tests.support.released.fixture import DEPLOYMENTS, Fixture, FollowedFile
from tests.support.released.promises import differences, promised


def write(release, fixture, scratch, broker):
    # Without a safe path, `python -m` would prefer the working directory to the release.
    env = os.environ | {"PYTHONPATH": str(release), "PYTHONSAFEPATH": "1"}
    tuning = FollowedFile(scratch / "tuning")
    with tuning.daemon(f"experiments.tuner = {scenario.TUNER}", env) as daemon:
        rewards = scenario.rewards(*scenario.tune(daemon, tuning))
    earlier = rewards.first_run + rewards.second_run + rewards.last
    fixture.folder.mkdir(exist_ok=True)
    fixture.write("earlier.jsonl", b"\n".join(earlier))
    fixture.write("later.jsonl", b"\n".join(rewards.later))
    fixture.write("recovery.jsonl", b"\n".join(rewards.recovery))
    (fixture.folder / "rearm.toml").write_text(scenario.SETTINGS)

    for kind in DEPLOYMENTS:
        deployment = kind(scratch / kind.name, broker)
        before = _save(fixture, deployment, rewards, env)
        fixture.write(f"{kind.name}.state", deployment.export_state())
        seen = observe.observe(fixture, kind(scratch / f"{kind.name}-opened", broker), env)
        fixture.write(f"{kind.name}.expected.json", json.dumps(seen, indent=1).encode())
        _check(seen, before)


def _check(seen, before):
    shown = promised({"restored": seen["restored"] | before})["restored"]
    wrong = list(differences(promised(seen)["restored"], shown))
    assert not wrong, f"the release did not restore its own state: {wrong[:20]}"
    assert seen["restored"]["past_incidents"], "no incident is on record"
    assert seen["restored"]["totals"][observe.WAITING], "no decision waits"
    assert any("repeated" in name for name in seen["later"]["totals"]), "no id was remembered"
    experiments = seen["restored"]["experiments"]
    for name in scenario.IN_AN_INCIDENT:
        assert experiments[name]["open_incidents"], f"{name} has no open incident"
    for policy in scenario.DECIDED:
        assert experiments[f"{policy}-decided"]["verdict"], f"{policy} has no verdict"
    assert set(seen["later"]["resolved"]) == observe.open_incidents(experiments)


def _save(fixture, deployment, rewards, env):
    """Run the release twice with failing hooks. Return what it showed before it last stopped."""
    with ExitStack() as stack:
        answers = {"pager": 503, "refuser": 400, "alertmanager": 200}
        hooks = {name: stack.enter_context(Receiver(answer=answers[name])) for name in answers}
        settings = fixture.settings(hooks)

        def send(daemon, lines, piece=1000):
            # Each wait reads the weights, so the planners save a late plan and not their first.
            for start in range(0, len(lines), piece):
                deployment.send(lines[start : start + piece])
                observe.wait_for_rewards(daemon, deployment.counted)

        with deployment.daemon(settings + scenario.REMOVED_HOOK, env) as daemon:
            send(daemon, rewards.first_run, piece=5000)
            for override in scenario.OVERRIDES:
                path = "/v1/experiments/overridden/overrides"
                daemon.http.post(path, params=override).raise_for_status()
            assert daemon.stop() == 0
        with deployment.daemon(scenario.EXPIRY + settings, env) as daemon:
            send(daemon, rewards.second_run)
            daemon.wait_for(lambda: not daemon.experiment("expired"), "the expiry")
            if type(deployment) is FollowedFile:
                # Until a rotated file has a successor, it is a backlog, whose incidents are held.
                deployment.path = deployment.path.rename(f"{deployment.path}.1")
            send(daemon, rewards.last)
            observe.wait_for_deliveries(daemon, "refuser", "alertmanager")
            before = {
                "experiments": observe.experiments(daemon),
                "totals": observe.totals(daemon),
                "dead_letters": observe.dead_letters(daemon),
                **observe.past(daemon),
            }
            assert daemon.stop() == 0
    return before


if __name__ == "__main__":
    release, folder = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        broker = Broker(Path(scratch) / "kafka")
        broker.start()
        try:
            write(release, Fixture(folder), Path(scratch), broker)
        finally:
            broker.stop(signal.SIGKILL)
