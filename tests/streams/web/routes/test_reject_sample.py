from tests.support.daemon import wait_for
from tests.support.served import Served


def test_a_rejected_event_is_masked_in_the_log_and_shown_only_to_trusted_callers(tmp_path, caplog):
    def sample():
        troubles = served.http.get("/v1/status").json()["troubles"]
        return next(each["sample"] for each in troubles if each["kind"] == "rejects")

    with Served(tmp_path) as served:
        served.start_shard()
        served.feed([{"arm": "a", "reward": "card 4111111111111111", "user": "ann@example.com"}])
        wait_for(lambda: "rejected 1" in caplog.text, "the log")
        assert "4111111111111111" not in caplog.text and "ann@example.com" in sample()
        served.web._guard.is_local = False
        assert sample() is None
