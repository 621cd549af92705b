import threading

import pytest

from streams.daemon.commands import UnavailableError
from streams.errors import FatalError
from streams.state.sqlite import SqliteStore
from tests.support.served import Served


def test_a_command_runs_on_the_shards_thread_and_is_answered_once_saved(tmp_path):
    with Served(tmp_path, "checkpoint_seconds = 3600") as served:
        shard = served.start_shard()

        def command():
            shard.tally.clipped = 7
            return threading.current_thread().name, shard.timings.checkpoints

        thread, checkpoints = shard.commands.submit(command).result(60)
        assert (thread, shard.timings.checkpoints) == ("shard-0", checkpoints + 1)
        with pytest.raises(ZeroDivisionError):
            shard.commands.submit(lambda: 1 / 0).result(60)
        served.daemon.check()
    with pytest.raises(UnavailableError):
        shard.commands.submit(command)


def test_a_command_that_cannot_be_saved_is_not_reported_done(tmp_path, monkeypatch):
    def fail(store, checkpoint):
        raise FatalError("the disk is full")

    with pytest.raises(FatalError), Served(tmp_path) as served:
        shard = served.start_shard()
        shard.commands.submit(lambda: None).result(60)
        monkeypatch.setattr(SqliteStore, "commit", fail)
        answer = shard.commands.submit(lambda: setattr(shard.tally, "clipped", 7))
        assert isinstance(answer.exception(60), UnavailableError)
