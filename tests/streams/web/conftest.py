import itertools
from contextlib import ExitStack

import pytest

from tests.support.served import Served


@pytest.fixture
def serve(tmp_path):
    """`serve(config)` returns a running daemon, with one shard unless `shards` says otherwise."""
    numbers = itertools.count()
    with ExitStack() as running:

        def start(config="", shards=1):
            served = running.enter_context(Served(tmp_path / str(next(numbers)), config))
            for number in range(shards):
                served.start_shard(number)
            return served

        yield start
