import sys

import pytest

from streams.config.settings import Settings
from streams.daemon.daemon import Daemon
from streams.sources.follow import FollowSource
from streams.state.sqlite import SqliteStore


def test_a_shard_that_is_ended_by_sys_exit_stops_the_daemon(tmp_path, monkeypatch):
    settings = Settings(state=str(tmp_path))
    daemon, source = Daemon(settings), FollowSource(tmp_path / "rewards.jsonl", settings.limits)
    monkeypatch.setattr(source, "poll", sys.exit)
    assert daemon.start_shard(0, source, SqliteStore(tmp_path)).join(60)
    with pytest.raises(RuntimeError, match="shard 0 was ended by SystemExit"):
        daemon.check()
