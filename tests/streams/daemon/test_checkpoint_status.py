from streams.daemon.tally import CheckpointStatus
from streams.state.base import OwnershipLostError
from streams.state.sqlite import SqliteStore
from tests.support.prometheus import Scrape
from tests.support.served import QueueSource, Served


class FailingStore(SqliteStore):
    def commit(self, checkpoint):
        raise OwnershipLostError("no leader")


def test_reloading_a_shard_does_not_make_its_checkpoint_look_fresh(tmp_path):
    with Served(tmp_path) as served:
        times = set()
        for _ in range(2):
            assert served.daemon.start_shard(
                0, QueueSource(caught_up=True), FailingStore(tmp_path)
            ).join(60)
            served.daemon.stop_shard(0)
            scrape = Scrape(served.http)
            times.add(scrape.value("rearm_checkpoint_timestamp_seconds", shard="0"))
            assert scrape.value("rearm_checkpoint_problem_info", problem="no leader") == 1
        assert len(times) == 1 and None not in times


def test_only_a_checkpoint_beyond_the_one_that_failed_ends_the_failure():
    status = CheckpointStatus()
    before = status.saved_at
    status.failed("no leader", events=500)
    status.succeeded(events=400, caught_up=False)
    assert (status.saved_at, status.problem) == (before, "no leader")
    status.succeeded(events=501, caught_up=False)
    assert status.saved_at > before and status.problem is None
