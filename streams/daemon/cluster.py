"""A daemon that is one of several: its group tells it which shards to run."""

import logging
import time
from collections.abc import Collection
from concurrent.futures import Future
from functools import partial

from streams.config.hooks import KafkaHook
from streams.config.kafka import Kafka
from streams.config.settings import Settings, url_of
from streams.daemon.daemon import Daemon
from streams.daemon.shard import Shard
from streams.daemon.tally import CheckpointStatus
from streams.engine.allocation import Allocation
from streams.engine.overrides import Answer, Command, Start
from streams.experiments.profiles import Profiles
from streams.kafka.background import Service
from streams.kafka.group import HEARTBEAT_SECONDS, Membership
from streams.kafka.keeper import TopicKeeper
from streams.kafka.registry import schemas_from, source_of
from streams.kafka.store import KafkaStore
from streams.kafka.weights.cache import WeightsCache
from streams.kafka.weights.publisher import Publisher
from streams.kafka.weights.relay import Relay
from streams.names import folded

log = logging.getLogger(__name__)

_FOLLOW_SECONDS = 0.1
# A shard that was given up waits to hear from the group, rather than take it from a new owner.
_RETAKE_SECONDS = 2 * HEARTBEAT_SECONDS
_RELAY_SECONDS = 8.0


class ClusterDaemon(Daemon):
    clustered = True

    def __init__(self, settings: Settings, kafka: Kafka) -> None:
        super().__init__(settings)
        if settings.registry:  # a standby must not first learn of bad settings when it takes over
            schemas_from(settings.registry, settings.limits).close()
        self._kafka, self._profiles = kafka, Profiles(settings)
        self._membership = Membership(kafka)
        self._outputs: dict[str, TopicKeeper] = {}
        self._stores: dict[int, KafkaStore] = {}
        self._relay = Relay(kafka, self._obey)
        self._cache = WeightsCache(kafka, self._relay.hear)
        self._has_started = False

    def join_group(self) -> None:
        self._membership.start()
        self._keep_outputs(self.settings)
        self.start_worker(self._cache)
        self.start_worker(self._relay)
        self.start_worker(_Follower(self, self._membership, self._cache))
        self.start_worker(Publisher(self._kafka, self.views, self._cache, url_of(self.address)))

    def _keep_outputs(self, settings: Settings) -> None:
        for topic in _output_topics(settings) - self._outputs.keys():
            self._outputs[topic] = TopicKeeper(self._kafka, topic, compacted=False)
            self.start_worker(self._outputs[topic])

    def take_settings(self, settings: Settings, token: str | None) -> None:
        self._keep_outputs(settings)
        super().take_settings(settings, token)
        self._profiles = Profiles(settings)
        for topic in self._outputs.keys() - _output_topics(settings):
            self.stop_worker(self._outputs.pop(topic))

    def take_shard(self, number: int) -> Shard:
        store = KafkaStore(self._kafka, number, partial(self._has_run, number))
        self._stores[number] = store
        return self.start_shard(number, source_of(self.settings, self._kafka, number), store)

    def stop_shard(self, number: int) -> None:
        super().stop_shard(number)
        del self._stores[number]

    def _has_run(self, shard: int) -> bool:
        # A weights topic that the settings name may hold the weights of an earlier group.
        return self._kafka.weights_topic is None and self._cache.has_events_of(shard)

    def _can_publish(self, status: CheckpointStatus, topic: str) -> bool:
        # One failure may be an outage. A second, after a reload has worked, is the topic's.
        keeper = self._outputs.get(topic)
        return keeper is not None and not keeper.refusal and status.failures_with_messages < 2

    def problems(self) -> set[str]:
        services = [self._membership, *(store.keeper for store in list(self._stores.values()))]
        return super().problems() | {problem for s in services if (problem := s.problem)}

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._membership.close()  # after the last checkpoints, which the next owner needs

    def check(self) -> None:
        self._membership.check()
        super().check()

    def restoring(self) -> bool:
        return not self._cache.caught_up or len(self.shards) < len(self._membership.shards)

    def unready(self) -> str | None:
        """Once ready, always: while shards move, the weights topic answers for them."""
        if self._has_started:
            return None
        if not self._membership.joined:
            return self._membership.problem or "joining the group"
        if self.restoring():
            failures = (status.problem for status in list(self.checkpoints.values()))
            return self._cache.problem or next(filter(None, failures), "restoring the state")
        reason = super().unready() if self.shards else None
        self._has_started = reason is None
        return reason

    def other_owners(self) -> dict[int, str]:
        own = self._membership.shards
        return {shard: url for shard, url in dict(self._cache.owners).items() if shard not in own}

    def split_experiments(self) -> Collection[str]:
        return frozenset(self._cache.split)

    def allocation(self, experiment: str, eligible: Collection[str] | None) -> Allocation | None:
        shard, weights = self.owner(experiment), self._cache.latest.get(folded(experiment))
        outline = shard.view.outline(experiment) if shard else None
        if weights is None or (outline and outline.events >= weights.events):
            return super().allocation(experiment, eligible)
        published, profile = weights.allocation, self._profiles.of(experiment)
        # This instance's settings may be newer than the owner's, as in a rollout.
        if profile.retired or profile.settings.arms:
            spellings = profile.spellings
            published = published.without(lambda a: profile.retires(spellings.get(folded(a), a)))
        return published if eligible is None else published.among(eligible)

    def control(self, command: Command) -> Answer | None:
        answer = super().control(command)
        if answer or folded(command.experiment) not in self._cache.latest:
            return answer
        try:
            return self._relay.ask(command, _RELAY_SECONDS)
        except TimeoutError:
            problem = (
                "no owner has answered, as in a failover; the outcome is unknown, so repeat it"
            )
            return Answer(status=503, problem=problem)

    def _obey(self, command: Command) -> Future[Answer] | None:
        shard = self.owner(command.experiment)
        outline = shard.view.outline(command.experiment) if shard else None
        if outline and not outline.events and self._kafka.shards > 1:
            weights = self._cache.latest.get(folded(command.experiment))
            if weights and weights.events:
                return None  # it is listed here, and another shard has its rewards
            if isinstance(command, Start):
                refusal: Future[Answer] = Future()
                problem = "no shard has had a reward, so none owns it; use `shares` or `retired`"
                refusal.set_result(Answer(status=409, problem=problem))
                return refusal
        return super()._obey(command)


def _output_topics(settings: Settings) -> set[str]:
    return {hook.topic for hook in settings.hooks.values() if isinstance(hook, KafkaHook)}


class _Follower(Service):
    """Starts and stops shards, which can take a while, to match the assignment."""

    def __init__(self, daemon: ClusterDaemon, membership: Membership, cache: WeightsCache) -> None:
        super().__init__("follow the group")
        self._daemon, self._membership, self._cache = daemon, membership, cache

    def _work(self) -> None:
        running: dict[int, Shard] = {}
        not_before: dict[int, float] = {}
        while not self._stopping.wait(_FOLLOW_SECONDS):
            # The weights topic helps to tell a first start from lost state, so it is read first.
            if not (self._cache.caught_up or self._cache.problem):
                continue
            assigned = self._membership.shards
            for number in assigned - running.keys():
                if time.monotonic() >= not_before.get(number, 0.0):
                    log.info("taking shard %d", number)
                    running[number] = self._daemon.take_shard(number)
            for number, shard in list(running.items()):
                if shard.failure:
                    self._daemon.check()  # which only lets lost ownership pass
                    not_before[number] = time.monotonic() + _RETAKE_SECONDS
                elif number in assigned:
                    continue
                else:
                    log.info("handing over shard %d", number)
                self._daemon.stop_shard(number)
                del running[number]
            for number in self._daemon.checkpoints.keys() - assigned:
                del self._daemon.checkpoints[number]
