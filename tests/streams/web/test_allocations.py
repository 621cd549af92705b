import asyncio
import threading
from types import SimpleNamespace

import pytest

from streams.engine.allocation import Allocation, NoSuchArmError
from streams.web import allocations
from streams.web.allocations import Allocations


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, cpu=0.0)
    fake = SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: clock.cpu)
    monkeypatch.setattr(allocations, "time", fake)
    return clock


class Engine:
    """Names the one arm of each allocation after how many it has worked out."""

    def __init__(self):
        self.calls = 0
        self.free = threading.Event()
        self.free.set()

    def __call__(self, experiment, eligible):
        self.free.wait(60)
        self.calls += 1
        return Allocation({str(self.calls): 1.0})


def cache_of(compute):
    return Allocations(compute, would_wait=lambda: False, revision=int)


async def version(cache, experiment="x"):
    return int(*(await cache.get(experiment, None)).weights)


def test_requests_at_one_time_share_one_allocation(clock):
    async def scenario():
        cache = cache_of(Engine())
        return await asyncio.gather(*(version(cache) for _ in range(50)))

    assert asyncio.run(scenario()) == [1] * 50


def test_an_ageing_allocation_serves_while_the_engine_is_busy_and_an_old_one_does_not(clock):
    async def scenario():
        engine = Engine()
        cache = Allocations(engine, lambda: not engine.free.is_set(), int)
        assert await version(cache) == 1
        engine.free.clear()
        clock.now = 0.4
        assert await version(cache) == 1
        clock.now = 0.6
        waiting = asyncio.create_task(version(cache))
        await asyncio.sleep(0.01)
        assert not waiting.done()
        engine.free.set()
        assert await waiting == 2

    asyncio.run(scenario())


def test_a_free_engine_is_asked_again_within_50_ms(clock):
    async def scenario():
        cache = cache_of(Engine())
        await version(cache)
        clock.now = 0.05
        return await version(cache)

    assert asyncio.run(scenario()) == 2


def test_a_costly_allocation_lasts_longer(clock):
    engine = Engine()

    def costly(experiment, eligible):
        clock.cpu += 0.1
        return engine(experiment, eligible)

    async def scenario():
        cache = cache_of(costly)
        await version(cache)
        clock.now = 0.9
        return await version(cache)

    assert asyncio.run(scenario()) == engine.calls == 1


@pytest.mark.parametrize(("cost", "on_the_loop"), [(0.0001, True), (0.002, False)])
def test_only_what_has_proved_quick_is_worked_out_on_the_event_loop(clock, cost, on_the_loop):
    places = []

    def compute(experiment, eligible):
        clock.cpu += cost
        places.append(threading.current_thread() is threading.main_thread())
        return Allocation({str(len(places)): 1.0})

    async def scenario():
        cache = cache_of(compute)
        await version(cache)
        clock.now = 1.0
        return await version(cache)

    assert asyncio.run(scenario()) == 2
    assert places == [False, on_the_loop]


def test_the_oldest_make_room(clock, monkeypatch):
    monkeypatch.setattr(allocations, "_ROOM", 500)

    async def scenario():
        cache = cache_of(Engine())
        for number in range(1, 101):
            await version(cache, str(number))
        return await version(cache, "100"), await version(cache, "1")

    assert asyncio.run(scenario()) == (100, 101)


def test_a_failure_is_not_kept():
    answers = [Allocation({"1": 1.0}), None, NoSuchArmError()]

    def compute(experiment, eligible):
        if isinstance(answer := answers.pop(), Exception):
            raise answer
        return answer

    async def scenario():
        cache = cache_of(compute)
        with pytest.raises(NoSuchArmError):
            await version(cache)
        assert await cache.get("x", None) is None
        assert await version(cache) == 1

    asyncio.run(scenario())
