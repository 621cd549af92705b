import json
import os
import resource
import socket

import numpy as np
import pytest

from tests.support.daemon import RunningDaemon, append_events, rearm


@pytest.fixture
def rewards(tmp_path):
    (tmp_path / "rewards.jsonl").touch()
    return tmp_path / "rewards.jsonl"


def falling(size):
    random = np.random.default_rng(1)
    means = np.where((np.arange(size) // (size // 5)) % 2, 0.4, 0.9)
    return [
        {"arm": "ab"[i % 2], "reward": int(random.random() < mean), "timestamp": 1.7e9 + i}
        for i, mean in enumerate(means)
    ]


def run_to_failure(daemon):
    code = daemon.start(wait=False).process.wait(200)
    assert "Traceback" not in daemon.log
    return code, daemon.log.splitlines()[-1]


def test_killed_midway_it_ends_as_an_unbroken_run_does(tmp_path, rewards):
    events, sent = falling(10_000), tmp_path / "sent.jsonl"
    config = f"""
        [hooks.log]
        type = "command"
        command = ["tee", "-a", "{sent}"]
        events = ["change"]
    """
    with RunningDaemon(tmp_path / "broken", "--follow", rewards, config=config) as daemon:
        for count, end in [(3000, daemon.stop), (5000, daemon.kill), (10_000, None)]:
            append_events(rewards, events[len(rewards.read_text().splitlines()) : count])
            daemon.wait_for_count(count)
            if end:
                assert not end()
                daemon.start()
        replayed = map(json.loads, rearm("replay", rewards, "--json").stdout.splitlines())
        changes = {event["id"]: event for event in replayed if event["type"] == "change"}
        assert len(changes) >= 8
        daemon.wait_for(lambda: all(id in sent.read_text() for id in changes), "every change")
        assert {e["id"]: e for e in map(json.loads, sent.read_text().splitlines())} == changes
        broken = daemon.experiment()["arms"]
    with RunningDaemon(tmp_path / "unbroken", "--follow", rewards) as daemon:
        daemon.wait_for_count(10_000)
        assert daemon.experiment()["arms"] == broken


def test_bad_events_are_counted_kept_and_explained(tmp_path, rewards):
    append_events(rewards, [{"gateway": "a", "paid": 1}] * 3000)
    config = "limits.reject_file_bytes = 20_000"
    with RunningDaemon(tmp_path, "--follow", rewards, config=config) as daemon:
        daemon.wait_for(lambda: "gateway" in daemon.log, "the fields that were seen")
        values = [0.9, "0.9", True, None, 7, -1, float("nan")]
        append_events(rewards, [{"arm": "a", "reward": value} for value in values])
        daemon.wait_for_count(3)
        assert daemon.stop() == 0
    files = sorted(daemon.state.glob("rejects.jsonl*"), reverse=True)
    kept = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    assert [entry["reason"] for entry in kept[-4:-1]] == ["missing_reward", *["out_of_range"] * 2]
    assert json.loads(kept[-3]["event"]) == {"arm": "a", "reward": 7}
    assert "3005" in kept[-3]["position"]
    assert sum(file.stat().st_size for file in files) <= 20_000
    assert daemon.log.count("rejected") <= 4


def test_a_second_daemon_and_damaged_state_are_refused(tmp_path, rewards):
    append_events(rewards, falling(100))
    with RunningDaemon(tmp_path, "--follow", rewards) as daemon:
        daemon.wait_for_count(100)
        second = rearm("run", "--follow", rewards, "--state", daemon.state)
        assert second.returncode == 2 and "locked" in second.stderr
        assert daemon.stop() == 0
        (daemon.state / "state.sqlite").write_bytes(b"not a database" * 100)
        code, last_words = run_to_failure(daemon)
        assert code == 1 and "damaged" in last_words


def test_a_full_disk_stops_it_and_loses_nothing(tmp_path, rewards):
    random = np.random.default_rng(2)
    with RunningDaemon(tmp_path, "--follow", rewards) as daemon:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
        append_events(rewards, [{"arm": n, "reward": random.random()} for n in range(8000)])
        assert daemon.process.wait(120) == 1
        assert "disk is full" in daemon.log and "Traceback" not in daemon.log
        daemon.start().wait_for_count(8000)
        assert set(daemon.counts().values()) == {1}


def test_systemd_hears_of_readiness_life_and_the_end(tmp_path, rewards):
    name = f"rearm-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + name)
        systemd.settimeout(120)
        env = os.environ | {"NOTIFY_SOCKET": "@" + name}
        with RunningDaemon(tmp_path, "--follow", rewards, env=env) as daemon:
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            daemon.process.terminate()
            while systemd.recv(99) != b"STOPPING=1":
                pass
            assert daemon.process.wait(60) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to read"),
        (["--kafka", "127.0.0.1:9"], "topic"),
        (["--kafka", "127.0.0.1:9", "--follow", "x"], "not both"),
        (["--follow", "x", "--policy", "best"], "glr-klucb"),
    ],
)
def test_bad_usage_is_exit_2_and_leaves_nothing_behind(tmp_path, arguments, message):
    result = rearm("run", *arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert message in result.stderr and "Traceback" not in result.stderr
    assert list(tmp_path.iterdir()) == []
