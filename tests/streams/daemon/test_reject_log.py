from tests.support.served import Served, rewards


def test_ingest_goes_on_when_rejects_cannot_be_kept(tmp_path, caplog):
    (tmp_path / "state" / "rejects.jsonl").mkdir(parents=True)
    with Served(tmp_path) as served:
        served.start_shard()
        served.feed([b"not JSON"])
        served.feed(rewards("a", [1, 0]))
        assert served.experiment()["arms"]["a"]["count"] == 2
    assert "rejects.jsonl cannot be written: Is a directory" in caplog.text
