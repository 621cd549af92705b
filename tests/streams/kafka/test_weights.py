import re
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from streams.config.kafka import Kafka
from streams.config.shares import Share
from streams.engine.allocation import Allocation
from streams.kafka import topics
from streams.kafka.weights import publisher, records
from streams.kafka.weights.cache import WeightsCache
from tests.support.servers import wait_for

SMALL = Allocation(
    {"b": 0.75, "a": 0.25},
    {"b": [[1.5], [2.5]]},
    shares={"b": Share(max=0.75)},
    out_of_service=["c"],
)
LARGE = Allocation({f"{arm:0>250}": 1e-4 for arm in reversed(range(10_000))})


class View(dict):
    """Of experiments' (events, allocation)."""

    revision = 0

    def revised_since(self, revision):
        return list(self)

    def falling_silent(self):
        return []

    def events_by_experiment(self):
        return {name: events for name, (events, _) in self.copy().items()}

    def allocation(self, name):
        return self.get(name, (0, None))[1]


@pytest.fixture
def settings(broker):
    return Kafka(broker.address, "rewards", weights_topic=f"weights-{uuid.uuid4().hex[:8]}")


@pytest.fixture
def cache(settings):
    with closing(WeightsCache(settings)) as cache:
        cache.start()
        wait_for(lambda: cache.check() or cache.caught_up)
        yield cache


def publishing(settings, cache, views):
    service = publisher.Publisher(settings, lambda: views, cache)
    service.start()
    return closing(service)


def shown(cache):
    return {name: weights.allocation for name, weights in cache.latest.copy().items()}


def test_weights_grow_shrink_and_go(broker, settings, cache):
    view = View(small=(1, SMALL), large=(1, LARGE))
    with publishing(settings, cache, {0: view}):
        wait_for(lambda: shown(cache) == {"small": SMALL, "large": LARGE})
        assert list(shown(cache)["large"].weights) == list(LARGE.weights)
        view["large"] = (2, SMALL)
        del view["small"]
        wait_for(lambda: shown(cache) == {"large": SMALL})
    written = broker.read(settings.weights_topic)
    assert max(len(record.value or b"") for record in written) < 250_000
    latest = {record.key: record.value for record in written}
    assert [key for key, value in latest.items() if value] == [b"large"]


def test_weights_that_a_command_has_moved_wait_for_no_round(settings, cache, monkeypatch):
    monkeypatch.setattr(publisher, "_ROUND_SECONDS", 3_600.0)
    view, drained = View(pay=(1, SMALL)), Allocation({"a": 1.0})
    with publishing(settings, cache, {0: view}):
        wait_for(lambda: shown(cache) == {"pay": SMALL})
        view["pay"] = (1, drained)
        view.revision += 1
        wait_for(lambda: shown(cache) == {"pay": drained})


def test_a_deleted_topic_comes_back_compacted_and_full(broker, settings, cache):
    view = View(idle=(1, SMALL))
    with publishing(settings, cache, {0: view}):
        wait_for(lambda: cache.latest)
        broker.delete(settings.weights_topic)
        view["later"] = (1, SMALL)
        wait_for(lambda: "later" in cache.latest)
        wait_for(
            lambda: {r.key for r in broker.read(settings.weights_topic)} == {b"idle", b"later"}
        )
    with broker.admin() as admin:
        assert topics.cleanup_policy(admin, settings.weights_topic) == "compact"


def test_a_topic_without_compaction_is_used_with_a_warning(broker, settings, caplog):
    broker.topic(name=settings.weights_topic)
    with publishing(settings, None, {0: View(small=(1, SMALL))}):
        wait_for(lambda: broker.read(settings.weights_topic))
    assert "cleanup.policy=delete" in caplog.text


def test_a_set_that_was_cut_short_is_not_used(broker, settings, cache):
    values = [
        *records.encode("x", SMALL, 0, 1, now=1.0),
        *records.encode("x", LARGE, 0, 2, now=2.0)[:-1],
        *records.encode("x", LARGE, 0, 3, now=3.0)[-1:],
        b"not rearm's",
        *records.encode("end", SMALL, 0, 1, now=4.0),
    ]
    broker.produce(settings.weights_topic, values, keys=[b"any"] * len(values))
    wait_for(lambda: "end" in cache.latest)
    assert shown(cache)["x"] == SMALL


def test_only_rewards_in_two_shards_make_a_split(settings, cache, caplog):
    first = View(listed=(0, LARGE), unheard=(0, SMALL), both=(5, SMALL))
    second = View(listed=(9, SMALL), unheard=(0, LARGE), both=(7, SMALL))
    with publishing(settings, cache, {0: first, 1: second}):
        wait_for(lambda: cache.split and shown(cache) == dict.fromkeys(first, SMALL))
    assert cache.split == {"both"}
    wait_for(lambda: "'both' is split between shards 0 and 1" in caplog.text)


def test_the_client_in_the_docs(broker, settings, cache):
    page = (Path(__file__).parents[3] / "docs" / "kafka.md").read_text()
    client = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], client)
    with publishing(settings, cache, {0: View(small=(1, SMALL), large=(1, LARGE))}):
        wait_for(lambda: len(cache.latest) == 2)
    client["follow"](broker.read(settings.weights_topic))
    assert client["weights"] == {"small": SMALL.weights, "large": LARGE.weights}
    arm, propensity = client["decide"]("small")
    assert SMALL.weights[arm] == propensity
    assert client["stamp"]()["decision_id"] != client["stamp"]()["decision_id"]


def test_a_respelled_segment_replaces_its_weights_and_takes_any_spelling(broker, settings, cache):
    weights = Allocation({"x/2.0": 0.5, "x%2Fy/1": 0.5})
    values = [
        *records.encode("a%2Fb/7", SMALL, 0, 1, now=1.0),
        *records.encode("a%2Fb/7.0", weights, 0, 2, now=2.0),
    ]
    broker.produce(settings.weights_topic, values, keys=[b"a%2Fb/7", b"a%2Fb/7.0"])
    wait_for(lambda: shown(cache) == {"a%2Fb/7": weights})
    assert shown(cache)["a%2Fb/7"].among(["x/2"]).weights == {"x/2.0": 1.0}
