import json
from pathlib import Path

import pytest

from streams.errors import UsageError
from tests.support.outbox import AWKWARD, Shard, opened
from tests.support.servers import wait_for


def script(text, *arguments, **more):
    command = ["sh", "-c", text, "sh", *map(str, arguments)]
    return {"main": {"type": "command", "command": command, **more}}


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


def test_the_command_gets_the_event_and_only_its_own_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("BROKER_PASSWORD", "hunter2")
    monkeypatch.setenv("ITS_TOKEN", "abc")
    event, env = tmp_path / "event; x", tmp_path / "env"
    hooks = script('cat > "$1"; env > "$2"', event, env, env={"TOKEN": {"env": "ITS_TOKEN"}})
    with Shard(hooks) as shard:
        shard.send(opened(arm=AWKWARD))
        assert shard.drain().delivered == 1
    assert json.loads(event.read_text())["arms"] == [AWKWARD]
    assert "TOKEN=abc" in env.read_text() and "hunter2" not in env.read_text()


def test_a_failure_is_retried_and_status_65_is_final(tmp_path):
    with Shard(script('test -e "$1" && exit 65; touch "$1"; exit 1', tmp_path / "ran")) as shard:
        shard.send(opened())
        status = shard.drain()
    assert status.failures["error"] == status.failures["refused"] == status.dead_letters == 1


@pytest.mark.parametrize("timeout", [0.5, 600])
def test_a_hung_command_is_killed_with_its_children_by_the_timeout_or_by_closing(timeout, tmp_path):
    pids = tmp_path / "pids"
    pids.touch()
    with Shard(script('sleep 600 & echo $! >> "$1"; wait', pids, timeout_seconds=timeout)) as shard:
        shard.send(opened())
        child = wait_for(pids.read_text).split()[0]
        if timeout < 1:
            assert shard.fail_once() == {"timeout"}
    wait_for(lambda: is_gone(child))


def test_a_missing_program_is_refused_at_the_start(tmp_path):
    with pytest.raises(UsageError, match="is not a program"):
        Shard({"main": {"type": "command", "command": [str(tmp_path / "missing")]}})
