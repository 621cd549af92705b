"""The experiments of all of this instance's shards, as one list."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np

from streams.daemon.daemon import Daemon
from streams.daemon.shard import Shard
from streams.engine.detail import Outline

_PIECE = 200  # experiments for each turn at an engine's lock: about a millisecond


class Fleet:
    """Taken at one moment. An experiment that has expired since is left out of later answers."""

    def __init__(self, daemon: Daemon) -> None:
        behind = {shard: shard.recounting for shard in daemon.shards}  # before any count is read
        self.censuses = {shard: shard.view.census() for shard in behind}
        self.recounting = {
            n for s, census in self.censuses.items() if behind[s] for n in census.names
        }
        self.owners: dict[str, Shard] = {}  # the oldest experiment first
        self.sizes: dict[str, int] = {}
        kafka = daemon.settings.kafka
        shared = kafka is not None and kafka.shards > 1
        for shard, (names, events, arms) in self.censuses.items():
            if shared:
                # Every shard knows the listed experiments. Only their events show who owns them.
                heard = np.flatnonzero(events)
                names, arms = [names[i] for i in heard.tolist()], arms[heard]
            self.owners.update(zip(names, repeat(shard)))
            self.sizes.update(zip(names, arms.tolist(), strict=True))
        # The owner of an incident comes last, in case a wrong key has split its experiment.
        troubled = {name: s for s in self.censuses for name in s.view.with_open_incidents()}
        failing = {name: s for s in self.censuses for name in s.view.with_failing_backends()}
        self.owners |= failing | troubled
        self.troubled, self.failing = list(troubled), list(failing)

    def outlines(self, names: Sequence[str]) -> Iterator[Outline]:
        for start in range(0, len(names), _PIECE):
            piece, by_shard = names[start : start + _PIECE], defaultdict(list)
            for name in piece:
                by_shard[self.owners[name]].append(name)
            found = {o.name: o for s, own in by_shard.items() for o in s.view.outlines(own)}
            yield from (found[name] for name in piece if name in found)
