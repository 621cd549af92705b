import base64
import bz2
import gzip
import itertools
import json
import lzma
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
    scene.source.close()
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
    assert scene.source.status.lost_events == 1


@pytest.mark.parametrize("stopped", [False, True])
def test_a_file_that_is_gone_is_a_loss_unless_its_end_was_seen(scene, stopped):
    scene.write(50)
    scene.drain()
    if stopped:
        scene.restart()
    scene.write(50)
    scene.path.unlink()
    scene.write(50)
    assert len(scene.drain()) == (100 if stopped else 150)
    assert scene.source.status.lost_events == stopped


@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.parametrize(("suffix", "codec"), [(".bz2", bz2), (".xz", lzma)])
def test_other_compressions_are_read_as_gzip_is(scene, suffix, codec, damaged):
    scene.write(50)
    scene.drain()
    scene.restart()
    for number in (2, 1):
        scene.write(50)
        scene.rotated(number, suffix).write_bytes(codec.compress(scene.path.read_bytes()))
        scene.path.unlink()
    if damaged:
        scene.rotated(1, suffix).write_bytes(b"not compressed at all")
    scene.write(50)
    numbers = [json.loads(line)["n"] for line in scene.drain()]
    assert numbers == [n for n in range(200) if not (damaged and 100 <= n < 150)]
    assert scene.source.status.lost_events == damaged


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


def gzip_in_place(path):
    """As a script does it, which keeps neither the inode nor the time."""
    packed = path.with_name(path.name + ".gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    return packed


def rewrite(path, change=lambda lines: lines):
    """Replace the file by a new one, as rsync and `sed -i` do."""
    temporary = path.with_name(".temporary")
    temporary.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))
    temporary.replace(path)


def without(index):
    return lambda lines: [line for n, line in enumerate(lines) if n != index % len(lines)]


def untimed(rng, count, rate=0.9):
    """Events with no time or id, nearly all of them the same."""
    return [b'{"arm": "a", "reward": %d}\n' % (rng.random() < rate) for _ in range(count)]


either_way = pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])


@either_way
def test_a_longer_copy_of_the_file_goes_on_where_it_was(scene, stopped):
    for number in range(4):
        scene.write(50)
        scene.append(b'{"n": ')
        scene.drain()
        if stopped:
            scene.restart()
        rewrite(scene.path, lambda lines: [*lines, b"%d}\n" % scene.written])
        scene.written += 1
        assert scene.has_each_line_once(), number


def test_a_copy_over_the_file_is_waited_for(scene, monkeypatch):
    scene.write(5000)
    scene.drain()
    scene.write(10)
    whole = scene.path.read_bytes()
    monkeypatch.setattr(follow, "_GRACE_SECONDS", 60)
    for length in (0, 12, 3000, 30_000, len(whole)):
        scene.path.write_bytes(whole[:length])
        scene.drain()
    assert scene.has_each_line_once()


@either_way
@pytest.mark.parametrize(
    "disturb", [os.utime, gzip_in_place, lambda path: rewrite(path, without(0))]
)
def test_an_old_rotation_that_changes_is_not_read_again(scene, stopped, disturb):
    for _ in range(2):
        scene.write(100)
        scene.drain()
        scene.rename()
    scene.write(100)
    scene.drain()
    if stopped:
        scene.restart()
    scene.rename()
    for number in (2, 3):
        disturb(scene.rotated(number))
    for old in scene.path.parent.glob("*.[23]*"):
        scene.touch(old)
    scene.write(100)
    assert scene.has_each_line_once()


@either_way
@pytest.mark.parametrize("index", [0, 7, 2000])
def test_reading_goes_on_after_an_early_line_is_deleted(scene, stopped, index):
    scene.write(5000)
    scene.drain()
    if stopped:
        scene.restart()
    rewrite(scene.path, without(index))
    scene.write(3)
    assert scene.poll().locate(0) == f"{scene.path}:5000"
    assert scene.has_each_line_once()


@either_way
@pytest.mark.parametrize("backup", ["rewards.jsonl.bak", "rewards.jsonl.1"])
def test_a_file_that_is_trimmed_after_a_backup_is_not_read_again(scene, stopped, backup):
    scene.write(5000)
    scene.drain()
    if stopped:
        scene.restart()
    scene.write(10)
    shutil.copy(scene.path, scene.path.with_name(backup))
    rewrite(scene.path, lambda lines: lines[-3000:])
    scene.write(3)
    assert scene.has_each_line_once()


def test_a_file_that_is_moved_away_is_read_to_its_end(scene, caplog):
    scene.write(5)
    scene.drain()
    scene.write(5)
    (scene.path.parent / "archive").mkdir()
    scene.path.rename(scene.path.parent / "archive" / "old")
    scene.write(5)
    assert scene.has_each_line_once()
    assert not caplog.messages


@pytest.mark.parametrize("index", [0, 2000])
def test_a_deleted_line_is_noticed_among_lines_that_repeat(scene, index):
    lines = untimed(random.Random(1), 5010)
    scene.append(b"".join(lines[:5000]))
    scene.drain()
    shutil.copy(scene.path, scene.path.with_name("rewards.jsonl.bak"))
    rewrite(scene.path, without(index))
    scene.append(b"".join(lines[5000:]))
    assert scene.drain() == [line.strip() for line in lines]


@either_way
@pytest.mark.parametrize("count", [8, 5000])
@pytest.mark.parametrize("change", [without(-1), without(-3), lambda lines: lines[1::2]])
def test_an_edit_that_hides_the_place_stops_with_the_reason(scene, stopped, count, change):
    scene.write(count)
    scene.drain()
    if stopped:
        scene.restart()
    rewrite(scene.path, change)
    with pytest.raises(FatalError, match=r"rewards\.jsonl has lines that were read already"):
        scene.drain()
    scene.restart()
    scene.path.unlink()  # as the message advises
    scene.write(5)
    assert scene.has_each_line_once()


@either_way
@pytest.mark.parametrize(("old", "new"), [(b"\n", b"\r\n"), (b": ", b":"), (b'"n"', b'"id"')])
def test_an_edit_of_every_line_stops_with_the_reason(scene, stopped, old, new):
    scene.write(5000)
    scene.drain()
    if stopped:
        scene.restart()
    rewrite(scene.path, lambda lines: [line.replace(old, new) for line in lines])
    with pytest.raises(FatalError, match="count them twice"):
        scene.drain()


@pytest.mark.parametrize(
    ("start", "step", "change"),
    [
        (1_700_000_000, 1, lambda lines: lines[1::2]),
        (1_700_000_000_000, 7, lambda lines: lines[1::2]),
        (1_700_000_000, 0.1, lambda lines: [line.replace(b": ", b":") for line in lines]),
    ],
)
def test_epoch_times_show_an_edit(scene, start, step, change):
    scene.append(b"".join(b'{"timestamp": %d}\n' % (start + n * step) for n in range(500)))
    scene.drain()
    rewrite(scene.path, change)
    with pytest.raises(FatalError, match="count them twice"):
        scene.drain()


def test_a_new_log_of_very_long_lines_is_not_taken_for_an_edit(scene):
    for count in (2, 4):
        scene.path.unlink(missing_ok=True)
        for n in (count - 2, count - 1):
            scene.append(b'{"text": "%b"}\n' % base64.b32encode(random.Random(n).randbytes(9000)))
        assert len(scene.drain()) == count


def test_an_old_log_that_is_put_back_stops_with_the_reason(scene):
    scene.write(100)
    scene.drain()
    scene.rename()
    scene.write(100)
    scene.drain()
    scene.rotated(1).replace(scene.path)
    with pytest.raises(FatalError, match="count them twice"):
        scene.drain()


@pytest.mark.parametrize("seed", range(10))
def test_a_new_log_of_like_lines_is_not_taken_for_an_edit(scene, seed):
    rng, lines = random.Random(seed), []
    for _ in range(5):
        scene.path.unlink(missing_ok=True)
        lines += (new := untimed(rng, rng.choice([300, 20_000]), rate=0.97))
        scene.append(b"".join(new))
        assert len(scene.drain()) == len(lines)


@pytest.mark.parametrize("count", [12, 2000])
@pytest.mark.parametrize("experiments", [12, 1000])
def test_experiments_that_report_in_turn_are_not_taken_for_an_edit(scene, experiments, count):
    rng, written = random.Random(1), 0
    for replace in (scene.rename, scene.path.unlink, scene.copy_truncate, scene.compress):
        line = b'{"experiment": "shop-%d", "arm": "a", "reward": %d}\n'
        scene.append(b"".join(line % (n % experiments, rng.random() < 0.8) for n in range(count)))
        written += count
        assert len(scene.drain()) == written
        replace()


def test_a_writer_that_does_not_append_is_followed_through_copy_truncate(scene):
    for _ in range(4):
        scene.write(2000)
        assert scene.has_each_line_once()
        scene.write(10)
        size = scene.path.stat().st_size
        scene.copy_truncate()
        os.truncate(scene.path, size)  # its next write lands at its old offset, after a hole


@either_way
@pytest.mark.parametrize("rotation", ["rename", "compress"])
def test_logs_of_one_repeated_line_are_each_read(scene, stopped, rotation):
    for rotations in (1, 3, 1):
        for _ in range(rotations):
            scene.append(b'{"arm": "a", "reward": 1}\n' * 100)
            if not stopped:
                scene.drain()
            getattr(scene, rotation)()
        scene.restart()
        scene.drain()
    assert len(scene.read) == 500


@pytest.mark.parametrize("kept", [0.0, 0.001, 0.1, 0.9])
@pytest.mark.parametrize("damaged", [1, 2], ids=["unread", "half read"])
def test_a_truncated_gzip_is_named_and_counted_and_passed(scene, caplog, damaged, kept):
    scene.write(10_000)
    scene.drain()
    scene.restart()
    for count in (10_000, 20_000):
        scene.write(count)
        scene.compress()
    scene.write(10)
    packed = scene.rotated(damaged, ".gz")
    os.truncate(packed, int(packed.stat().st_size * kept) + 5)
    numbers = [json.loads(line)["n"] for line in scene.drain()]
    lost = range(20_000, 40_000) if damaged == 1 else range(10_000, 20_000)
    assert numbers == sorted(set(numbers))
    assert set(range(scene.written)) - set(lost) <= set(numbers)
    assert kept < 0.5 or lost[5000] in numbers
    assert f"{packed} is damaged" in caplog.text
    assert scene.source.status.lost_events == 1
    scene.rename()
    scene.write(1)
    assert len(scene.drain()) == len(numbers) + 1
    assert scene.source.status.lost_events == 1


def test_damage_to_a_log_that_was_read_costs_nothing(scene):
    for _ in range(2):
        scene.write(3000)
        scene.drain()
        scene.compress()
    os.truncate(scene.rotated(2, ".gz"), 400)
    scene.write(5)
    assert scene.has_each_line_once()
    assert scene.source.status.lost_events == 0


@pytest.mark.parametrize("rotations", [0, 1, 3])
@pytest.mark.parametrize("rotation", ["rename", "copy_truncate", "compress"])
def test_a_position_of_state_format_1_opens(scene, rotation, rotations):
    scene.append(b"older\n")
    scene.rename()
    scene.write(500)
    text, stat = scene.path.read_bytes(), scene.path.stat()
    saved = {"modified": stat.st_mtime_ns, "inode": stat.st_ino, "offset": len(text), "line": 501}
    saved |= {"in_long_line": False, "head": base64.b64encode(text[:1024]).decode()}
    saved |= {"tail": base64.b64encode(text[-1024:]).decode()}
    scene.read = text.splitlines()
    for _ in range(rotations):
        scene.write(100)
        getattr(scene, rotation)()
    scene.touch(scene.rotated(rotations + 1))
    scene.source.open(json.dumps(saved).encode())
    for _ in range(2):
        scene.write(100)
        assert scene.has_each_line_once()
        getattr(scene, rotation)()


@pytest.mark.parametrize("seed", range(60))
def test_every_line_is_read_once_under_any_scheme_of_rotation(scene, seed, caplog):
    rng, folder = random.Random(seed), scene.path.parent
    naming = rng.choice(["logrotate", "rising", "dated"])
    move = rng.choice(["rename", "copy_truncate", "mirror"])
    timed, keep = rng.random() < 0.5, rng.choice([2, 100])
    written, generations = [], itertools.count(1)

    def write():
        count = rng.choice([40, 300, 3000] if timed else [400, 3000])
        new = [b'{"n": %d}\n' % n for n in range(len(written), len(written) + count)]
        written.extend(new if timed else untimed(rng, count))
        scene.append(b"".join(written[-count:]))

    def rotate():
        if not scene.path.stat().st_size:
            return
        generation = next(generations)
        if naming == "logrotate":
            scene.shift()
        target = {
            "logrotate": scene.rotated(1),
            "rising": folder / f"rewards.{generation}.jsonl",
            "dated": folder / f"rewards.jsonl-{20270100 + generation}",
        }[naming]
        (os.rename if move == "rename" else shutil.copy)(scene.path, target)
        if move == "mirror":
            scene.path.unlink()
        scene.path.write_bytes(b"")

    def rotations():
        """Oldest first."""
        files = [file for file in folder.iterdir() if file != scene.path]
        number = lambda file: int("".join(filter(str.isdigit, file.name)))  # noqa: E731
        return sorted(files, key=number, reverse=naming == "logrotate")

    def disturb():
        for file in rng.sample(rotations(), min(2, len(rotations()))):
            plain = [gzip_in_place] if file.suffix != ".gz" else []
            rng.choice([scene.touch, rewrite, *plain])(file)

    def prune():
        scene.drain()
        for file in rotations()[:-keep]:
            file.unlink()

    for _ in range(2):  # the first rotation shows which way the numbers run
        write()
        scene.drain()
        rotate()
    steps = [write, scene.poll, scene.restart, rotate, disturb, prune, lambda: rewrite(scene.path)]
    for step in rng.choices(steps, [5, 5, 2, 4, 3, 1, 1], k=50):
        step()
    assert b"\n".join(scene.drain()) + b"\n" == b"".join(written)
    assert not [message for message in caplog.messages if "waiting for" not in message]


@pytest.mark.parametrize("moved", [True, False])
def test_a_file_that_is_gone_is_said_to_be_once_until_it_is_back(scene, caplog, moved):
    scene.write(3)
    scene.drain()
    if moved:
        scene.path.rename(scene.path.with_name("elsewhere"))
    else:
        scene.path.unlink()
    scene.drain()
    assert not scene.source.status.connected
    assert caplog.messages == [scene.source.status.problem] == [f"the file {scene.path} is gone"]
    scene.write(3)
    assert scene.has_each_line_once()
    assert scene.source.status.connected and scene.source.status.caught_up
