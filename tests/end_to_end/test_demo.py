import os
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest

from tests.support.daemon import REARM, RunningDaemon, rearm

STORY = re.compile(
    r"gateway-a breaks.*incident\.opened .*traffic +gateway-a \d%"
    r".*gateway-a works.*change .*incident\.resolved .*traffic +gateway-a (\d\d|100)%.*result",
    re.DOTALL,
)


@contextmanager
def demo(*arguments, **options):
    command = [*REARM, "demo", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_demo_tells_its_story_with_its_port_taken_and_leaves_nothing(tmp_path):
    with ExitStack() as held:
        # Another run of this test shares the port, or it could free it before this demo starts.
        with suppress(OSError):  # then a daemon has it
            held.enter_context(socket.create_server(("127.0.0.1", 9788), reuse_port=True))
        env = os.environ | {"TMPDIR": str(tmp_path)}
        result = rearm("demo", "--speed", 10, "--seed", 1, cwd=tmp_path, env=env)
    assert result.returncode == 0, result.stderr
    assert STORY.search(result.stdout) and ":9788" not in result.stdout
    assert "\x1b" not in result.stdout and not list(tmp_path.iterdir())


def test_the_demo_serves_metrics_and_ends_cleanly_on_a_signal(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with demo("--listen", "127.0.0.1:0", "--speed", 0.1, env=env) as process:
        url = process.stdout.readline().split()[-1]
        assert 'arm="gateway-a"' in httpx.get(url, timeout=60).text
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert not list(tmp_path.iterdir())


def test_the_demo_goes_through_a_temporary_topic(broker):
    options = "--listen", "127.0.0.1:0", "--speed", 10, "--seed", 1
    result = rearm("demo", "--kafka", broker.address, *options)
    assert result.returncode == 0, result.stderr
    assert STORY.search(result.stdout)
    with broker.admin() as admin:
        assert not [topic for topic in admin.list_topics() if topic.startswith("rearm-demo")]


def test_the_demo_feeds_a_separate_daemon_and_follows_its_weights(broker, tmp_path):
    source = "--kafka", broker.address, "--topic", broker.topic()
    with (
        RunningDaemon(tmp_path, *source, "--from-beginning") as daemon,
        demo(*source, "--daemon", daemon.url, "--speed", 10, "--seed", 1) as process,
    ):
        daemon.wait_for_count(3_000, "checkout")

        def best_leads():
            counts = daemon.counts("checkout")
            return counts["gateway-a"] > sum(counts.values()) / 2

        # The demo does not wait for this daemon, and splits evenly until the weights move.
        daemon.wait_for(best_leads, "most of the traffic on the best route")
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0


@pytest.mark.parametrize(
    "arguments", [["--topic", "a"], ["--daemon", "nowhere"], ["--kafka", "a b"]]
)
def test_bad_usage_is_explained(arguments):
    result = rearm("demo", *arguments)
    assert result.returncode == 2 and result.stderr.startswith("Error: ")
