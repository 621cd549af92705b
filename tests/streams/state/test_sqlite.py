from contextlib import closing

import numpy as np
import pytest

from streams.errors import FatalError, UsageError
from streams.state.base import Checkpoint
from streams.state.sqlite import SqliteStore

RECORDS = {f"key/{n}": np.random.default_rng(n).bytes(3000) for n in range(40)}


def load(folder):
    with closing(SqliteStore(folder)) as store:
        return dict(store.load())


@pytest.fixture
def folder(tmp_path):
    with closing(SqliteStore(tmp_path)) as store:
        store.commit(Checkpoint(RECORDS | {"old": b"1"}))
        store.commit(Checkpoint({"old": None}))
    return tmp_path


def test_records_come_back(folder):
    assert load(folder) == RECORDS


def test_a_checkpoint_is_all_or_nothing(folder):
    with closing(SqliteStore(folder)) as store, pytest.raises(TypeError):
        store.commit(Checkpoint({"key/1": None, "key/2": b"new", "key/3": "not bytes"}))
    assert load(folder) == RECORDS


def test_the_folder_is_locked(folder):
    with closing(SqliteStore(folder)), pytest.raises(UsageError, match="locked"):
        SqliteStore(folder)


@pytest.mark.parametrize("harm", [lambda p: p.unlink(), lambda p: p.write_bytes(b"")])
def test_lost_state_is_never_taken_for_a_first_start(folder, harm):
    harm(folder / "state.sqlite")
    for _ in range(2):
        with pytest.raises(FatalError, match="emptied or deleted"):
            load(folder)


def test_damage_is_refused_or_harmless(folder):
    path, random, refused = folder / "state.sqlite", np.random.default_rng(1), 0
    whole = path.read_bytes()
    for _ in range(200):
        # Page headers hold the structure, so aim at them as often as at all the rest.
        header = 16384 * random.integers(len(whole) // 16384) + random.integers(120)
        at = random.choice([header, random.integers(len(whole))])
        rest = whole[at + 4 :] if random.random() < 0.9 else b""
        path.write_bytes(whole[:at] + random.bytes(4) + rest)
        try:
            assert load(folder) == RECORDS
        except FatalError as error:
            assert "state.sqlite" in str(error)
            refused += 1
    assert refused > 50
