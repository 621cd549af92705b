"""A release's saved state, with the settings and rewards that led to it, and ways to open it.

The folder `tests/data/state-format-N` holds:

- `rearm.toml`: the settings, with `$HOOK` for each hook's URL.
- `earlier.jsonl.xz` and `later.jsonl.xz`: the rewards before the state was saved, and after.
- `recovery.jsonl.xz`: days of usual rewards after those, which end every incident.
- `DEPLOYMENT.state.xz`: the SQLite file, or the raw records of the state topic.
- `DEPLOYMENT.expected.json.xz`: what `observe` saw when the release itself opened that state.
"""

import json
import lzma
import sqlite3
import zlib
from base64 import b64decode, b64encode
from contextlib import closing
from string import Template

from tests.support.daemon import RunningDaemon

_PARTITIONS = 4
# Kafka records are stamped from this time on, which is after every event's own.
_FIRST_RECORD_TIME, _RECORD_SECONDS = 1_780_000_000, 30


class Fixture:
    def __init__(self, folder):
        self.folder = folder

    def read(self, name):
        return lzma.decompress((self.folder / f"{name}.xz").read_bytes())

    def write(self, name, content):
        with (self.folder / f"{name}.xz").open("xb") as file:  # a fixture is never rewritten
            file.write(lzma.compress(content))

    def rewards(self, which):
        return self.read(f"{which}.jsonl").splitlines()

    def settings(self, hooks):
        template = Template((self.folder / "rearm.toml").read_text())
        return template.substitute({name: receiver.url for name, receiver in hooks.items()})


class FollowedFile:
    """Rewards in a followed file, and local state."""

    name = "followed-file"

    def __init__(self, folder, broker=None):
        self.folder, self.sent, self.counted = folder, 0, 0
        self.database = folder / "state" / "state.sqlite"
        self.path = folder / "rewards.jsonl"
        folder.mkdir(exist_ok=True)
        self.path.touch()

    def daemon(self, settings, env=None):
        return RunningDaemon(self.folder, "--follow", self.path, config=settings, env=env)

    def send(self, lines):
        with self.path.open("ab") as file:
            file.writelines(line + b"\n" for line in lines)
        self._count(lines)

    def _count(self, lines):
        """An outcome that joins a decision is not counted as an event of its own."""
        self.sent += len(lines)
        self.counted += sum(b'"joins": true' not in line for line in lines)

    def export_state(self):
        with closing(sqlite3.connect(self.database)) as database:
            database.execute("VACUUM")
        return self.database.read_bytes()

    def import_state(self, state):
        self.database.parent.mkdir()
        self.database.write_bytes(state)


class KafkaWithLocalState(FollowedFile):
    """Rewards in a topic, keyed by experiment, and local state.

    A saved position names its topic by name and id. A broker picks a topic's id itself, so the
    position is given those of the new topic. No other byte of the state is changed.
    """

    name = "kafka-local-state"
    options = ""

    def __init__(self, folder, broker):
        super().__init__(folder)
        self.broker, self.topic = broker, broker.topic(_PARTITIONS)

    def daemon(self, settings, env=None):
        source = f'brokers = "{self.broker.address}"\ntopic = "{self.topic}"\nfrom_beginning = true'
        config = f"{settings}\n[kafka]\n{source}\n{self.options}"
        return RunningDaemon(self.folder, config=config, env=env)

    def send(self, lines):
        # The experiment is the first field, so the text before the first comma serves as a key.
        partitions = [zlib.crc32(line.partition(b",")[0]) % _PARTITIONS for line in lines]
        times = [_FIRST_RECORD_TIME + _RECORD_SECONDS * (self.sent + i) for i in range(len(lines))]
        self.broker.produce(self.topic, lines, partitions=partitions, times=times)
        self._count(lines)

    def import_state(self, state):
        super().import_state(state)
        with closing(sqlite3.connect(self.database)) as database, database:
            [[saved]] = database.execute("SELECT value FROM records WHERE key = 'position'")
            position = self._in_this_topic(saved)
            database.execute(
                "UPDATE records SET value = ?, checksum = ? WHERE key = 'position'",
                (position, zlib.crc32(b"position" + position)),
            )

    def _in_this_topic(self, position):
        with self.broker.admin() as admin:
            [topic] = admin.describe_topics([self.topic])
        saved = json.loads(position)
        [(name, own)] = (saved.get("topics") or {saved["topic"]: {"id": saved["topic_id"]}}).items()
        renamed = position.replace(name.encode(), self.topic.encode())
        return renamed.replace(own["id"].encode(), str(topic["topic_id"]).encode())


class KafkaWithShards(KafkaWithLocalState):
    """Rewards in a topic, and the state of two shards in Kafka."""

    name = "kafka-two-shards"
    options = 'state = "kafka"\nshards = 2\nsession_seconds = 30'

    @property
    def state_topic(self):
        return f"rearm-{self.topic}-state"

    def export_state(self):
        """Return every committed record, superseded ones and tombstones too."""
        records = [
            [
                record.partition,
                record.key.decode(),
                record.value and b64encode(record.value).decode(),
            ]
            for record in self.broker.read(self.state_topic)
        ]
        return json.dumps(records, indent=0).encode()

    def import_state(self, state):
        partitions, keys, values = zip(*json.loads(state), strict=True)
        values = [value and b64decode(value) for value in values]
        values = [
            self._in_this_topic(value) if key == "position#0" else value
            for key, value in zip(keys, values, strict=True)
        ]
        self.broker.topic(2, self.state_topic, {"cleanup.policy": "compact"})
        keys = [key.encode() for key in keys]
        self.broker.produce(self.state_topic, values, keys=keys, partitions=partitions)


DEPLOYMENTS = (FollowedFile, KafkaWithLocalState, KafkaWithShards)
