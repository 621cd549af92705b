"""The daemon's port under too many connections, and while instances are replaced."""

import http.client
import resource
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx

from streams.config.loading import load_settings
from streams.config.settings import host_and_port
from tests.support.daemon import RunningDaemon, append_events


def test_idle_connections_leave_files_for_the_daemons_own_work(tmp_path):
    rewards = tmp_path / "rewards.jsonl"
    append_events(rewards, [{"arm": "a", "reward": 1}])
    daemon = RunningDaemon(tmp_path / "daemon", "--follow", rewards)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))  # the daemon inherits it
        stack.enter_context(daemon)
        resource.setrlimit(resource.RLIMIT_NOFILE, (2048, limits[1]))
        regular = stack.enter_context(
            closing(http.client.HTTPConnection(daemon.address, timeout=10))
        )
        for number in range(1100):
            stack.enter_context(socket.create_connection(host_and_port(daemon.address)))
            if number % 200 == 0:  # a connection that is in use is not the one to be closed
                regular.request("GET", "/healthz")
                assert regular.getresponse().read()
        assert httpx.get(f"{daemon.url}/healthz", timeout=10, trust_env=False).is_success
        append_events(rewards, [{"arm": "a", "reward": "bad"}, {"arm": "a", "reward": 0}])
        daemon.wait_for_count(2)
        assert '\\"bad\\"' in (daemon.state / "rejects.jsonl").read_text()
        assert daemon.stop() == 0


def test_a_rollout_refuses_no_decision(broker, tmp_path):
    """Plays the steps of Kubernetes, whose service picks a pod only when a connection opens."""
    topic = broker.topic(1)
    broker.produce(topic, [{"arm": "a", "reward": 1}] * 10)
    config = f"""[kafka]
        brokers = "{broker.address}"
        topic = "{topic}"
        from_beginning = true
        state = "kafka"
    """
    done = threading.Event()

    def client():
        answers = Counter()
        while not done.is_set():
            pod = endpoint
            with closing(http.client.HTTPConnection(pod.address, timeout=30)) as connection:
                while not done.wait(0.002):
                    connection.request("GET", "/v1/experiments/default/decision")
                    answer = connection.getresponse()
                    answer.read()
                    answers[pod.folder.name, answer.status] += 1
                    if answer.will_close:
                        break
        return answers

    with ExitStack() as stack:
        endpoint = old = stack.enter_context(RunningDaemon(tmp_path / "old", config=config))
        old.wait_for_count(10)
        weights = load_settings(old.folder / "rearm.toml").kafka.weights_to
        old.wait_for(lambda: broker.read(weights), "the weights")
        threads = stack.enter_context(ThreadPoolExecutor())
        stack.callback(done.set)
        clients = [threads.submit(client) for _ in range(3)]
        endpoint = new = stack.enter_context(RunningDaemon(tmp_path / "new", config=config))
        time.sleep(0.2)  # preStop
        assert old.stop() == 0
        new.wait_for_count(10)
        done.set()
        for each in clients:
            assert set(each.result()) == {("old", 200), ("new", 200)}
