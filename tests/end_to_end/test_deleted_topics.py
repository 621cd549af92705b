import json

from tests.end_to_end.test_cluster import config, rewards
from tests.support.daemon import RunningDaemon
from tests.support.kafka import PASSWORD, RESTRICTED_USER
from tests.support.prometheus import Scrape
from tests.support.receiver import Receiver

IN_KAFKA = 'state = "kafka"\nsession_seconds = 3\n'


def metric(daemon, name, **labels):
    return Scrape(daemon.http).value(f"rearm_{name}", **labels)


def test_an_idle_owner_restores_the_state_and_a_start_reports_its_loss(broker, tmp_path):
    topic = broker.topic()
    broker.produce(topic, rewards("pay", 100))
    with RunningDaemon(tmp_path, config=config(broker, topic, IN_KAFKA)) as daemon:
        daemon.wait_for_count(200, "pay")
        assert metric(daemon, "state_lost_timestamp_seconds") is None
        broker.delete(f"rearm-{topic}-state")
        daemon.wait_for(lambda: metric(daemon, "state_rewrites_total"))
        daemon.kill()
        daemon.start()
        assert "goes on after 200 events" in daemon.log
        assert metric(daemon, "state_lost_timestamp_seconds") is None
        assert daemon.stop() == 0

        broker.delete(f"rearm-{topic}-state")
        daemon.start()
        daemon.wait_for(lambda: metric(daemon, "state_lost_timestamp_seconds"))
        assert "the state of shard 0 is gone" in daemon.log


def test_topics_that_rearm_may_not_create_hold_up_nothing_else(broker, tmp_path):
    topic, output = broker.topic(), broker.topic()
    group, compacted = f"rearm-{topic}", {"cleanup.policy": "compact"}
    state, weights = (broker.topic(1, f"{group}-{own}", compacted) for own in ("state", "weights"))
    for name in (topic, state, weights):
        broker.allow_only("READ", "TOPIC", name)
    for name in (output, state, weights):
        broker.allow_only("WRITE", "TOPIC", name)
    broker.allow_only("READ", "GROUP", group)
    broker.allow_only("WRITE", "TRANSACTIONAL_ID", f"{group}-0")
    (tmp_path / "password").write_text(PASSWORD)

    def change(experiment):
        fall = [{"experiment": experiment, "arm": "a", "reward": n < 200} for n in range(300)]
        broker.produce(topic, fall)

    def published():
        return [json.loads(record.value)["experiment"] for record in broker.read(output)]

    with Receiver() as receiver:
        more = f"""{IN_KAFKA}
            tls.ca = "{broker.pem.ca}"
            sasl = {{ username = "{RESTRICTED_USER}", password.file = "{tmp_path}/password" }}
            [hooks]
            output = {{ type = "kafka", topic = "{output}", events = ["change"] }}
            web = {{ type = "webhook", url = "{receiver.url}", events = ["change"] }}"""
        settings = config(broker, topic, more).replace(broker.address, broker.sasl_address)
        with RunningDaemon(tmp_path, config=settings) as daemon:
            broker.delete(output)
            broker.delete(weights)
            daemon.wait_for(lambda: metric(daemon, "kafka_problem_info") == 2)
            change("first")
            daemon.wait_for(receiver.accepted, "the other hook")
            daemon.wait_for(lambda: metric(daemon, "hook_failures_total", hook="output"))
            assert f"needs the right Create on topic {output}" in daemon.log
            broker.topic(name=output)
            daemon.wait_for(lambda: published() == ["first"])

            broker.delete(state)
            daemon.wait_for(lambda: metric(daemon, "checkpoint_problem_info"))
            change("second")
            daemon.wait_for_count(300, "second")
            for name in (state, weights):
                broker.topic(1, name, compacted)
            daemon.wait_for(lambda: published() == ["first", "second"])
            daemon.wait_for(lambda: len(receiver.accepted()) == 2 and broker.read(weights))
            daemon.wait_for(lambda: "problem_info{" not in Scrape(daemon.http).text)
            assert "is given up" not in daemon.log


def test_a_topic_that_rejects_every_record_holds_up_nothing_else(broker, tmp_path):
    topic, output = broker.topic(), broker.topic(configs={"max.message.bytes": "120"})
    broker.produce(topic, [{"arm": "a", "reward": n < 200} for n in range(300)])
    with Receiver() as receiver:
        more = f"""{IN_KAFKA}
            [hooks]
            output = {{ type = "kafka", topic = "{output}", events = ["change"] }}
            web = {{ type = "webhook", url = "{receiver.url}", events = ["change"] }}"""
        with RunningDaemon(tmp_path, config=config(broker, topic, more)) as daemon:
            daemon.wait_for(receiver.accepted, "the other hook")
            assert daemon.counts() == {"a": 300}
            assert "MessageSizeTooLargeError" in daemon.log
