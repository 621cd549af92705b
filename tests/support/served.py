"""A daemon with its web server inside the test's process, which starts in milliseconds."""

import queue
from urllib.parse import quote

import httpx
import msgspec
import numpy as np

from streams.batch import Records
from streams.config.loading import load_settings
from streams.daemon.daemon import Daemon
from streams.sources.base import SourceStatus
from streams.state.sqlite import SqliteStore
from streams.web.server import WebServer
from tests.support.servers import wait_for

START = 1_767_225_600  # 2026-01-01


def rewards(arm, values, experiment="default", start=None, step=1):
    """Events of one arm, with times `step` seconds apart if there is a `start`."""
    events = [{"experiment": experiment, "arm": arm, "reward": value} for value in values]
    if start is not None:
        for i, event in enumerate(events):
            event["timestamp"] = start + i * step
    return events


def outage(experiment="default", arm="a", start=START):
    """Events that leave an incident open."""
    return rewards(arm, ([1] * 19 + [0]) * 150 + [0, 0, 1] * 100, experiment, start)


def choice(decision):
    """Return a decision without the two fields that differ every time."""
    return {key: decision[key] for key in decision.keys() - {"decision_id", "timestamp"}}


def path_of(experiment):
    return "/v1/experiments/" + quote(experiment, safe="").replace(".", "%2E")


class QueueSource:
    def __init__(self, caught_up):
        self.status = SourceStatus(connected=True, caught_up=caught_up, lag_events=0)
        self.batches = queue.SimpleQueue()
        self.busy = False  # the shard has yet to come back for more

    def open(self, position):
        pass

    def poll(self, timeout):
        self.busy = False
        try:
            values = self.batches.get(timeout=min(timeout, 0.01))
        except queue.Empty:
            return None
        self.busy = True
        return Records(values, np.full(len(values), np.nan), str)

    def position(self):
        return b"0"

    def close(self):
        pass


class Served:
    """`with Served(tmp_path, config) as served:` then `served.start_shard()`."""

    def __init__(self, folder, config="", listen="127.0.0.1:0"):
        folder.mkdir(exist_ok=True)
        (folder / "rearm.toml").write_text(config)
        overrides = {"listen": listen, "state": str(folder / "state")}
        self.config = folder / "rearm.toml"
        self.daemon = Daemon(load_settings(self.config, overrides))
        self.web = WebServer(self.daemon, lambda: load_settings(self.config, overrides))
        self._folder = folder

    def __enter__(self):
        self.web.start()
        self.address = self.web.url.removeprefix("http://")
        self.http = httpx.Client(base_url=self.web.url, timeout=120, trust_env=False)
        return self

    def __exit__(self, *_):
        self.http.close()
        self.web.close()
        self.daemon.close()

    def start_shard(self, number=0, caught_up=True):
        store = SqliteStore(self._folder / f"shard-{number}")
        shard = self.daemon.start_shard(number, QueueSource(caught_up), store)
        wait_for(lambda: self.daemon.check() or shard.has_connected, "the shard")
        return shard

    def feed(self, events, shard=0):
        """Return once the shard is done with the events (bytes, or anything else as JSON)."""
        (shard,) = (each for each in self.daemon.shards if each.number == shard)

        def taken():
            self.daemon.check()
            return shard.tally.events + sum(shard.tally.rejects.values())

        wanted = taken() + len(events)
        values = [e if isinstance(e, bytes) else msgspec.json.encode(e) for e in events]
        shard.source.batches.put(values)
        wait_for(lambda: taken() >= wanted and not shard.source.busy, "the events", seconds=240)

    def experiment(self, name="default", **params):
        return self.http.get(path_of(name), params=params).raise_for_status().json()

    def decide(self, name="default", *arms):
        return self.http.get(f"{path_of(name)}/decision", params={"arm": arms})
