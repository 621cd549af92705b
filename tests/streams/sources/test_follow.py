import gzip
import itertools
import json
import os
import random
import shutil
import time

import pytest

from streams.config.limits import Limits
from streams.errors import FatalError
from streams.sources import follow
from streams.sources.follow import FollowSource


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(follow, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(follow, "_SEARCH_SECONDS", 0)


class Scene:
    """A writer of numbered lines, the rotations that befall its log, and a follower."""

    def __init__(self, folder, limits=Limits()):  # noqa: B008
        self.path, self.limits = folder / "rewards.jsonl", limits
        self.written, self.read = 0, []
        self.clock = itertools.count(time.time_ns() + 10**12, 10**9)
        self.source = FollowSource(self.path, limits)
        self.source.open(None)

    def append(self, data, path=None):
        with (path or self.path).open("ab") as file:
            file.write(data)
        self.touch(path or self.path)

    def touch(self, path):
        now = next(self.clock)
        os.utime(path, ns=(now, now))

    def write(self, count, path=None):
        numbers = range(self.written, self.written + count)
        self.append(b"".join(b'{"n": %d}\n' % n for n in numbers), path)
        self.written += count

    def rotated(self, number, suffix=""):
        return self.path.with_name(f"{self.path.name}.{number}{suffix}")

    def shift(self):
        for number, suffix in itertools.product(range(40, 0, -1), ("", ".gz")):
            if self.rotated(number, suffix).exists():
                self.rotated(number, suffix).rename(self.rotated(number + 1, suffix))

    def rename(self):
        self.shift()
        self.path.rename(self.rotated(1))
        self.path.touch()

    def copy_truncate(self):
        self.shift()
        shutil.copy(self.path, self.rotated(1))
        self.touch(self.rotated(1))
        os.truncate(self.path, 0)

    def compress(self):
        self.rename()
        self.rotated(1, ".gz").write_bytes(gzip.compress(self.rotated(1).read_bytes()))
        shutil.copystat(self.rotated(1), self.rotated(1, ".gz"))
        self.rotated(1).unlink()

    def restart(self):
        position = self.source.position()
        self.source.close()
        self.source = FollowSource(self.path, self.limits)
        self.source.open(position)

    def poll(self):
        records = self.source.poll(0)
        self.read += records.values if records else []
        return records

    def drain(self):
        quiet = 0
        while quiet < 3:
            before = self.source.position()
            self.poll()
            quiet = quiet + 1 if self.source.position() == before else 0
        return self.read

    def has_each_line_once(self):
        return [json.loads(line)["n"] for line in self.drain()] == list(range(self.written))


@pytest.fixture
def scene(tmp_path):
    scene = Scene(tmp_path)
    yield scene
    scene.source.close()


def test_waits_for_a_file_that_does_not_exist_yet(scene):
    assert scene.source.poll(0.01) is None
    assert not scene.source.status.connected
    assert "rewards.jsonl" in scene.source.status.problem
    scene.write(3)
    assert scene.has_each_line_once()
    assert scene.source.status.connected and scene.source.status.caught_up


def test_a_half_written_line_waits_for_its_end_across_a_restart(scene):
    scene.append(b'{"n": 0}\n{"n": {"m": 1}')
    assert scene.drain() == [b'{"n": 0}']
    scene.restart()
    scene.append(b"}")
    assert scene.drain()[1:] == [b'{"n": {"m": 1}}']
    scene.append(b'\n\n \r\n{"n": 2}\n')
    assert scene.poll().locate(0) == f"{scene.path}:5"
    assert len(scene.read) == 3


def test_a_long_line_is_one_cut_message(tmp_path):
    scene = Scene(tmp_path, Limits(event_bytes=100))
    scene.append(b"first\n" + b"x" * 2_000_000)
    scene.poll()
    scene.restart()
    scene.drain()
    scene.append(b"xx\nlast\n")
    assert scene.poll().locate(0).endswith(":3")
    first, long, last = scene.read
    assert (first, last) == (b"first", b"last")
    assert 100 < len(long) < 300_000


def test_a_backlog_shows_as_lag(scene):
    scene.write(100_000)
    scene.poll()
    assert scene.source.status.lag_bytes > 500_000 and not scene.source.status.caught_up
    assert scene.has_each_line_once()
    assert scene.source.status.lag_bytes == 0


@pytest.mark.parametrize("rotation", ["rename", "copy_truncate", "compress"])
@pytest.mark.parametrize("stopped", [False, True])
def test_unread_lines_survive_three_rotations(scene, rotation, stopped):
    scene.write(200)
    scene.drain()
    if stopped:
        scene.restart()
    for _ in range(3):
        scene.write(300)
        getattr(scene, rotation)()
    scene.write(900)
    assert scene.has_each_line_once()


def test_a_writer_may_go_on_in_the_renamed_file(scene):
    scene.write(5)
    scene.drain()
    scene.rename()
    scene.drain()
    scene.write(5, scene.rotated(1))
    scene.write(5)
    assert scene.has_each_line_once()


def test_old_rotations_and_other_logs_are_left_alone(scene):
    scene.rotated(1).write_text("older\n")
    os.utime(scene.rotated(1), (1, 1))
    scene.write(5)
    scene.drain()
    scene.append(b"other\n", scene.path.with_name("rewards-eu.jsonl"))
    shutil.copy(scene.path, scene.path.with_name("rewards.jsonl.bak"))
    scene.rename()
    scene.write(5)
    assert scene.has_each_line_once()


def test_lines_read_between_the_copy_and_the_truncation_count_once(scene):
    scene.write(200)
    scene.drain()
    shutil.copy(scene.path, scene.rotated(1))
    scene.write(5)
    scene.drain()
    scene.touch(scene.rotated(1))
    os.truncate(scene.path, 0)
    scene.write(5)
    assert scene.has_each_line_once()


def test_a_truncation_without_a_copy_is_reported(scene, caplog):
    scene.write(5)
    scene.drain()
    os.truncate(scene.path, 0)
    scene.append(bytes(600_000))  # the hole that a writer without O_APPEND leaves
    scene.write(50)
    assert scene.has_each_line_once()
    assert "after line 5 are lost" in caplog.text


@pytest.mark.parametrize("seed", range(30))
def test_any_mix_of_writes_rotations_and_restarts(scene, seed):
    rng = random.Random(seed)
    rotate = rng.choice([scene.rename, scene.copy_truncate, scene.compress])
    scene.write(1)
    for _ in range(60):
        steps = [lambda: scene.write(rng.randrange(1, 200)), scene.poll, scene.restart, rotate]
        rng.choices(steps, [4, 5, 2, 2])[0]()
    assert scene.has_each_line_once()


def test_the_position_of_another_source_is_refused(scene):
    with pytest.raises(FatalError, match="saved position"):
        scene.source.open(b'{"offsets": {}}')


def test_a_log_seen_with_half_a_line_is_read_after_rotation(tmp_path):
    scene = Scene(tmp_path)
    scene.append(b'{"n": ')
    assert scene.source.poll(0) is None
    scene.append(b"0}\n")
    scene.rename()
    scene.append(b'{"n": 1}\n')
    scene.restart()
    assert scene.source.poll(5).values == [b'{"n": 0}']
    assert scene.source.poll(5).values == [b'{"n": 1}']
    scene.source.close()


def test_the_last_block_of_a_backlog_is_backlog_too(tmp_path):
    scene = Scene(tmp_path)
    scene.write(30_000)  # a block and a half
    assert len(scene.source.poll(5).values) < scene.written
    assert not scene.source.status.caught_up
    assert scene.source.poll(5)
    assert scene.source.status.caught_up
    scene.source.close()
