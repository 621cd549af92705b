"""Breaks a group of daemons and their broker at random, then checks that nothing was lost."""

import heapq
import json
import logging
import math
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import click
import httpx
import numpy as np
from confluent_kafka import KafkaException, Producer
from kafka.errors import TopicAlreadyExistsError

from tests.support import hanging_backend
from tests.support.daemon import RunningDaemon
from tests.support.kafka import Broker
from tests.support.prometheus import Scrape
from tests.support.receiver import HANG, Receiver
from tests.support.servers import wait_for

PARTITIONS, SHARDS, EXPERIMENTS, ARMS = 6, 3, 12, 2
SESSION_SECONDS = 4
FAULTS = (
    *("kill", "join", "leave", "freeze", "restart_broker", "abort", "fail_hook"),
    *("delete_state", "replace_state", "hang_backend"),
)
NAMES = {f"e{experiment}" for experiment in range(EXPERIMENTS)}
_OWN_BACKEND = "e0"  # the experiment whose policy is a user's backend
_OUTCOME_METRICS = ("repeated_events", "orphan_outcomes", "late_outcomes")
_DECISION_SECONDS = 5
_TRANSACTION_EVENTS = 5000
_EVENT_MILLISECONDS = 100
_WHOLE_SLOTS = EXPERIMENTS * ARMS // 2  # the arms that send no impressions
_PATIENCE = 400


class Outcome(NamedTuple):
    faults: Counter
    takeovers: list[float]  # seconds from freezing an owner until others ran all its shards
    sent: dict  # trials and successes by (experiment, arm)
    counted: dict
    repeats: int  # of clicks
    outcomes: dict  # the group's counts of repeats, orphans and late outcomes
    unbroken: list[dict]  # the changes of a daemon that nothing happened to
    published: list[dict]  # those in the group's output topic
    hooked: list[str]  # the ids that its webhook accepted
    decisions: list[bool]  # whether each was answered in time, of those asked while a backend hung
    started_afresh: bool  # some shard found its state gone

    def checks(self) -> dict[str, bool]:
        ids = [change["id"] for change in self.published]
        return {
            "Counts are exact": self.counted == self.sent,
            "Repeats are counted exactly, and no click is an orphan or too late": self.outcomes
            == dict.fromkeys(_OUTCOME_METRICS, 0) | {_OUTCOME_METRICS[0]: self.repeats},
            "No shard started afresh": not self.started_afresh,
            "Decisions are answered while a backend hangs": all(self.decisions),
            "The output topic has each change once": len(set(ids)) == len(ids) > 0,
            "The changes equal an unbroken run's": self.published == self.unbroken,
            "The webhook has each change at least once": set(self.hooked) == set(ids),
        }


class Traffic:
    """Events keyed by experiment, in transactions. Every arm's mean jumps now and then.

    Half of the experiments send whole rewards. The others send impressions, and on a second topic
    clicks that come up to a transaction later, some of them twice.
    """

    def __init__(self, broker: Broker, seed: int, events: int) -> None:
        self.sent: Counter = Counter()
        self.earned: Counter = Counter()
        self.repeats = 0
        self.aborts = threading.Semaphore(0)
        self.topic, self.clicks = broker.topic(PARTITIONS), broker.topic(PARTITIONS)
        self._period, self._wait = max(events // 25, 8000), max(events // 8, 30_000)  # in events
        self.wait_seconds = self._wait * _EVENT_MILLISECONDS / 1000
        self._random = np.random.default_rng(seed)
        self._coming: list[tuple[int, int, bytes]] = []  # clicks: when, the partition, the value
        self._options = {
            "bootstrap.servers": broker.address,
            "transactional.id": self.topic,
            "reconnect.backoff.max.ms": 500,
            "logger": logging.getLogger("kafka.confluent"),
        }
        self._producer = None

    def send(self, start: int, stop: int, seconds: float) -> None:
        """Send these events, spread over at least this long."""
        for first in range(start, stop, _TRANSACTION_EVENTS):
            numbers = np.arange(first, min(first + _TRANSACTION_EVENTS, stop))
            slots = self._random.integers(EXPERIMENTS * ARMS, size=len(numbers))
            phase = (numbers + slots * self._period // (EXPERIMENTS * ARMS)) // self._period
            rewards = self._random.random(len(numbers)) < np.where(phase % 2, 0.2, 0.8)
            if self.aborts.acquire(blocking=False):
                self._transact(self._events(numbers, slots, ~rewards, whole=True), commit=False)
            messages = self._events(numbers, slots, rewards, whole=False)
            self._click(*(column[rewards & (slots >= _WHOLE_SLOTS)] for column in (numbers, slots)))
            self._transact(messages + self._clicks_before(numbers[-1]), commit=True)
            self._count(slots, rewards)
            time.sleep(seconds * len(numbers) / (stop - start))

    def finish(self, after: int) -> None:
        """Send the last clicks, and then enough later events that every impression times out."""
        self._transact(self._clicks_before(math.inf), commit=True)
        time.sleep(3)  # live topics count in order of arrival, and these are a whole wait apart
        slots = np.arange(25 * EXPERIMENTS * ARMS) % (EXPERIMENTS * ARMS)
        rewards = np.arange(len(slots)) < len(slots) // 2
        for waits in (1, 2):  # the first jump of the clock is not time waited
            numbers = after + waits * (self._wait + len(slots)) + np.arange(len(slots))
            self._transact(self._events(numbers, slots, rewards, whole=True), commit=True)
            self._count(slots, rewards)

    def _count(self, slots, rewards) -> None:
        for counter, own in ((self.sent, slots), (self.earned, slots[rewards])):
            counter.update((f"e{slot // ARMS}", f"a{slot % ARMS}") for slot in own.tolist())

    def _events(self, numbers, slots, rewards, whole: bool) -> list[tuple[str, int, bytes]]:
        messages = []
        rows = zip(numbers.tolist(), slots.tolist(), rewards.tolist(), strict=True)
        for number, slot, reward in rows:
            experiment, arm = divmod(slot, ARMS)
            is_whole = whole or slot < _WHOLE_SLOTS
            last = b'"reward":%d' % reward if is_whole else b'"decision_id":"i%d"' % number
            value = b'{"experiment":"e%d","arm":"a%d","timestamp":%d,%b}'
            value %= (experiment, arm, _time(number), last)
            messages.append((self.topic, experiment % PARTITIONS, value))
        return messages

    def _click(self, numbers, slots) -> None:
        delays = self._random.integers(_TRANSACTION_EVENTS, size=(len(numbers), 2)).tolist()
        for number, slot, (delay, again) in zip(
            numbers.tolist(), slots.tolist(), delays, strict=True
        ):
            value = b'{"decision_id":"i%d","reward":1,"timestamp":%d}' % (
                number,
                _time(number + delay),
            )
            repeated = again % 10 == 0
            for due in [delay, delay + again][: 1 + repeated]:
                heapq.heappush(self._coming, (number + due, slot // ARMS % PARTITIONS, value))
            self.repeats += repeated

    def _clicks_before(self, number: float) -> list[tuple[str, int, bytes]]:
        messages = []
        while self._coming and self._coming[0][0] <= number:
            messages.append((self.clicks, *heapq.heappop(self._coming)[1:]))
        return messages

    def _transact(self, messages, commit: bool) -> None:
        if self._producer is None:
            self._producer = Producer(self._options)
            _insist(self._producer.init_transactions)
        producer = self._producer
        producer.begin_transaction()
        for topic, partition, value in messages:
            producer.produce(topic, value, partition=partition)
        producer.flush()
        _insist(producer.commit_transaction if commit else producer.abort_transaction)


def _time(number: int) -> int:
    return 1_700_000_000_000 + _EVENT_MILLISECONDS * number


def _insist(call) -> None:
    while True:
        try:
            return call()
        except KafkaException as error:
            if not error.args[0].retriable():
                raise


class Group:
    """The instances, and what can happen to them: one method for each of `FAULTS`."""

    def __init__(self, folder, config, seed, broker, traffic, receiver) -> None:
        self.instances: list[RunningDaemon] = []
        self.takeovers: list[float] = []
        self._folder, self._config, self._random = folder, config, random.Random(seed)
        self._broker, self._traffic, self._receiver = broker, traffic, receiver
        self.decisions: list[bool] = []
        self._started = 0
        self._switch = folder / "hang"
        self._env = hanging_backend.install(folder / "packages")
        self._config += f"""
            [experiments.{_OWN_BACKEND}]
            policy = "hanging"
            options.switch = "{self._switch}"
            """

    def kill(self) -> None:
        self._remove().kill()

    def leave(self) -> None:
        instance = self._remove()
        assert instance.stop() == 0, instance.log

    def join(self) -> None:
        if len(self.instances) >= SHARDS:
            self.leave()
        self._started += 1
        reader = self._random.choice(["kafka-python", "kafka-python", "confluent-kafka"])
        config = self._config.replace("[kafka]", f'[kafka]\nreader = "{reader}"')
        folder = self._folder / str(self._started)
        self.instances.append(RunningDaemon(folder, config=config, env=self._env))
        self.instances[-1].start()

    def freeze(self) -> None:
        self._have_two()
        self.wait_for(lambda: all(map(_experiments, self.instances)), "a shard for each")
        frozen = self._random.choice(self.instances)
        others = [instance for instance in self.instances if instance is not frozen]
        frozen.process.send_signal(signal.SIGSTOP)
        started = time.monotonic()
        self.wait_for(lambda: set().union(*map(_experiments, others)) == NAMES, "a takeover")
        self.takeovers.append(time.monotonic() - started)
        frozen.process.send_signal(signal.SIGCONT)

    def restart_broker(self) -> None:
        self._broker.restart(self._random.choice([signal.SIGTERM, signal.SIGKILL]))

    def abort(self) -> None:
        self._traffic.aborts.release()

    def fail_hook(self) -> None:
        self._receiver.script += self._random.choices([500, 503, 429, HANG], k=3)

    def delete_state(self, create_again: bool = False) -> None:
        """Only a shard's owner can restore its state, so no other fault falls in that second."""
        self.wait_for(self._settled, "an owner for each shard")
        before, topic = self._rewrites(), f"rearm-{self._traffic.topic}-state"
        self._broker.delete(topic)
        if create_again:
            with suppress(TopicAlreadyExistsError):  # an owner was quicker
                self._broker.topic(SHARDS, topic, {"cleanup.policy": "compact"})
        self.wait_for(
            lambda: len(self._rewrites().items() - before.items()) == SHARDS, "the whole state"
        )

    def replace_state(self) -> None:
        self.delete_state(create_again=True)

    def hang_backend(self) -> None:
        """Ask every instance about every experiment, from the start of the hang until it shows."""
        self.wait_for(self._settled, "an owner for each shard")
        self.wait_for(lambda: all(self._decide()), "weights on every instance")

        def failing() -> bool:
            self.decisions += self._decide()
            return any(
                Scrape(instance.http).value("rearm_backend_failing", experiment=_OWN_BACKEND)
                for instance in self.instances
            )

        self._switch.touch()
        self.wait_for(failing, "the backend's failure to show")
        self.decisions += self._decide()
        self._switch.unlink()

    def _decide(self) -> list[bool]:
        return [_decides(instance, name) for instance in self.instances for name in sorted(NAMES)]

    def _settled(self) -> bool:
        """Whether every shard runs once, and the group has no more of them to move."""
        scrapes = [Scrape(instance.http).series("rearm_arms") for instance in self.instances]
        running = sorted(int(series.labels["shard"]) for own in scrapes for series in own)
        return running == list(range(SHARDS)) and all(scrapes)

    def _rewrites(self) -> dict[str, float]:
        return {
            series.labels["shard"]: series.value
            for instance in self.instances
            for series in Scrape(instance.http).series("rearm_state_rewrites_total")
        }

    def wait_for(self, condition, what):
        return wait_for(lambda: self._check_all_run() or condition(), what, _PATIENCE)

    def close(self) -> None:
        for instance in self.instances:
            instance.kill()

    def _check_all_run(self) -> None:
        for instance in self.instances:
            assert instance.process.poll() is None, f"an instance has ended:\n{instance.log}"

    def _have_two(self) -> None:
        if len(self.instances) < 2:
            self.join()

    def _remove(self) -> RunningDaemon:
        self._have_two()
        self._check_all_run()
        return self.instances.pop(self._random.randrange(len(self.instances)))


def _experiments(instance: RunningDaemon) -> set[str]:
    try:
        return set(instance.http.get("/v1/experiments").json().get("experiments", ()))
    except httpx.TransportError:
        return set()


def _decides(instance: RunningDaemon, name: str) -> bool:
    try:
        answer = instance.http.get(f"/v1/experiments/{name}/decision", timeout=_DECISION_SECONDS)
    except httpx.TransportError:
        return False
    return answer.status_code == 200 and answer.json()["propensity"] > 0


def _counts(instances: list[RunningDaemon]) -> dict:
    return {
        (name, arm): (figures["count"], figures["reward"])
        for instance in instances
        for name in _experiments(instance)
        for arm, figures in (instance.experiment(name) or {}).get("arms", {}).items()
    }


def _trials(instances: list[RunningDaemon]) -> int:
    return sum(count for count, _ in _counts(instances).values())


def _outcomes(instances: list[RunningDaemon]) -> dict | None:
    """Return None until every shard shows its running totals."""
    scrapes = [Scrape(instance.http) for instance in instances]
    series = {
        name: [each.value for scrape in scrapes for each in scrape.series(f"rearm_{name}_total")]
        for name in _OUTCOME_METRICS
    }
    complete = all(len(values) == SHARDS for values in series.values())
    return {name: sum(values) for name, values in series.items()} if complete else None


def _config(broker: Broker, traffic: Traffic, output: str, more: str = "") -> str:
    return f"""
        defaults.wait_seconds = {traffic.wait_seconds}
        [hooks.output]
        type = "kafka"
        topic = "{output}"
        events = ["change"]
        [kafka]
        brokers = "{broker.address}"
        topic = ["{traffic.topic}", "{traffic.clicks}"]
        group = "rearm-{traffic.topic}"
        from_beginning = true
        {more}"""


def _changes(broker: Broker, topic: str) -> list[dict]:
    return sorted((json.loads(r.value) for r in broker.read(topic)), key=lambda c: c["id"])


def _unbroken(broker: Broker, folder: Path, traffic: Traffic) -> list[dict]:
    output = broker.topic()
    with RunningDaemon(folder, config=_config(broker, traffic, output)) as daemon:
        daemon.wait_for(lambda: _trials([daemon]) >= traffic.sent.total(), seconds=_PATIENCE)
        arms = [arm for name in NAMES for arm in daemon.experiment(name)["arms"].values()]
        expected = sum(arm["changes"] for arm in arms)
        daemon.wait_for(lambda: len(_changes(broker, output)) >= expected)
    return _changes(broker, output)


def run(broker: Broker, folder: Path, seed: int, faults: int, events: int) -> Outcome:
    chance = random.Random(seed)
    plan = [fault for _ in range(faults) for fault in chance.sample(FAULTS, len(FAULTS))][:faults]
    traffic, output = Traffic(broker, seed, events), broker.topic()
    edges = np.linspace(0, events, faults + 2, dtype=int).tolist()
    with ExitStack() as stack:
        receiver = stack.enter_context(Receiver())
        shared = f"""state = "kafka"
            shards = {SHARDS}
            session_seconds = {SESSION_SECONDS}
            [hooks.web]
            type = "webhook"
            url = "{receiver.url}"
            events = ["change"]
            timeout_seconds = 2"""
        config = _config(broker, traffic, output, shared)
        group = Group(folder, config, seed, broker, traffic, receiver)
        stack.callback(group.close)
        traffic.send(0, edges[1], 0)
        group.join()
        with ThreadPoolExecutor(1) as pool:
            for step, fault in enumerate(plan, 1):
                click.echo(f"{step}/{faults} {fault}", err=True)
                sending = pool.submit(traffic.send, edges[step], edges[step + 1], 1.5)
                time.sleep(chance.uniform(0, 1.5))
                getattr(group, fault)()
                sending.result()

        traffic.finish(events)

        def hooked() -> list[str]:
            return [body.get("data", body)["id"] for body in receiver.accepted()]

        group.wait_for(lambda: _trials(group.instances) >= traffic.sent.total(), "the counts")
        unbroken = _unbroken(broker, folder / "unbroken", traffic)
        group.wait_for(lambda: len(set(hooked())) >= len(unbroken), "the webhook")
        counted = group.wait_for(
            lambda: len(counts := _counts(group.instances)) == len(traffic.sent) and counts, "all"
        )
        outcomes = group.wait_for(lambda: _outcomes(group.instances), "the running totals")
        published = _changes(broker, output)
        # Reading the topic from its beginning would make the counts exact even after a loss.
        afresh = any(
            Scrape(instance.http).series("rearm_state_lost_timestamp_seconds")
            for instance in group.instances
        )
    return Outcome(
        Counter(plan),
        group.takeovers,
        {arm: (count, traffic.earned[arm]) for arm, count in traffic.sent.items()},
        counted,
        traffic.repeats,
        outcomes,
        unbroken,
        published,
        hooked(),
        group.decisions,
        afresh,
    )


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--faults", default=100, show_default=True)
@click.option("--events", default=10_000_000, show_default=True)
@click.option("--keep", type=Path, help="Keep the logs and the broker's data in this new folder.")
def main(seed: int, faults: int, events: int, keep: Path | None) -> None:
    """Takes about ten minutes. Exits with 1 if a check fails."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        with Broker(folder / "kafka") as broker:
            outcome = run(broker, folder, seed, faults, events)
    rows = {
        "Events": f"{sum(count for count, _ in outcome.sent.values()):,}",
        "Repeated clicks": f"{outcome.repeats:,}",
        "Faults": ", ".join(f"{count} {fault}" for fault, count in sorted(outcome.faults.items())),
        "Changes": f"{len(outcome.published):,}",
        "Repeats at the webhook": len(outcome.hooked) - len(set(outcome.hooked)),
        "Decisions asked for while a backend hung": len(outcome.decisions),
        f"Longest takeover, with a session of {SESSION_SECONDS} s": (
            f"{max(outcome.takeovers, default=0):.1f} s"
        ),
        **{check: "yes" if held else "NO" for check, held in outcome.checks().items()},
    }
    print(f"| Chaos run, seed {seed} | Result |\n|---|---|")
    print("\n".join(f"| {name} | {value} |" for name, value in rows.items()))
    raise SystemExit(not all(outcome.checks().values()))


if __name__ == "__main__":
    main()
