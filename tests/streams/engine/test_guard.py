"""A backend that is slow, but within its time, must miss no reward."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest

from streams.engine import guard
from streams.engine.guard import BackendError, Guard, PolicyCalls
from tests.support.servers import wait_for


@pytest.fixture(autouse=True)
def soon_slow(monkeypatch):
    monkeypatch.setattr(guard, "SLOW_SECONDS", 0.02)


def start_slow_read(threads, own, lock, finish):
    """Return once the reader has let go of the lock."""
    begun = threading.Event()

    def read():
        with lock:
            own.call("weights", lambda: begun.set() or finish.wait(30), 30, lock)

    threads.submit(read)
    assert begun.wait(30)
    with lock:
        pass


def test_a_reader_does_not_overtake_rewards_that_wait_for_the_backend():
    own, lock = Guard("it", PolicyCalls()), threading.Lock()
    finish, waiting = threading.Event(), threading.Event()

    def write():
        with lock:
            waiting.set()
            own.wait_until_free(30, lock)
            return own.call("update", lambda: "learned", 30, lock)

    with ThreadPoolExecutor(2) as threads:
        start_slow_read(threads, own, lock, finish)
        written = threads.submit(write)
        assert waiting.wait(30)
        with lock, suppress(BackendError):  # a second reader gets the lock before the writer
            finish.set()
            time.sleep(0.1)
            own.call("weights", lambda: time.sleep(0.3), 30, lock)
        assert written.result() == "learned"


def test_slow_answers_in_other_experiments_do_not_count_as_hangs():
    shared, lock, finish = PolicyCalls(), threading.Lock(), threading.Event()
    with ThreadPoolExecutor(4) as threads:
        try:
            for _ in range(4):
                start_slow_read(threads, Guard("another", shared), lock, finish)
            assert Guard("it", shared).call("update", lambda: "learned", 30) == "learned"
        finally:
            finish.set()


def test_a_loop_that_retries_after_any_error_is_interrupted(monkeypatch):
    monkeypatch.setattr(guard, "INTERRUPT_SECONDS", 0.2)
    own, give_up = Guard("it", PolicyCalls()), threading.Event()

    def retry():
        while not give_up.is_set():
            with suppress(Exception):
                time.sleep(0.05)

    def answers():
        with suppress(BackendError):
            return own.call("weights", lambda: True, 30)

    with pytest.raises(BackendError):
        own.call("weights", retry, 0.1)
    try:
        wait_for(answers, "the interruption")
    finally:
        give_up.set()


@pytest.fixture
def sleep(monkeypatch):
    """Stop the guard's clock, and return the function that moves it."""
    slept = []
    monkeypatch.setattr(guard, "time", SimpleNamespace(monotonic=lambda: sum(slept)))
    return slept.append


def call_each(guards, task, job):
    """Return how many of the calls were answered. Each has a timeout of 50 s."""
    answered = 0
    for each in guards:
        with suppress(BackendError):
            each.call(task, job, 50)
            answered += 1
    return answered


def test_a_task_that_is_slow_in_many_experiments_is_paused_and_tried_again(sleep):
    shared = PolicyCalls()
    guards = [Guard(f"e{n}", shared) for n in range(100)]
    assert call_each(guards, "report", lambda: sleep(20)) == 6
    assert "too long in many experiments" in guards[-1].problem
    assert call_each(guards, "update", lambda: None) == 100
    sleep(16)
    assert call_each(guards, "report", lambda: sleep(20)) == 1
    sleep(46)
    assert call_each(guards, "report", lambda: None) == 100
    assert not any(each.problem for each in guards)


def test_two_slow_experiments_never_pause_their_policy(sleep):
    shared = PolicyCalls()
    assert call_each([Guard("a", shared), Guard("b", shared)] * 4, "update", lambda: sleep(20)) == 8


def test_the_lock_is_free_while_one_slow_experiment_follows_another(monkeypatch):
    monkeypatch.setattr(guard, "SLOW_SECONDS", 30.0)
    shared, lock = PolicyCalls(), threading.Lock()

    def take_lock():
        if taken := lock.acquire(timeout=5):
            lock.release()
        return taken

    with lock:
        Guard("a", shared).call("update", lambda: time.sleep(0.1), 30, lock)
        assert Guard("b", shared).call("update", take_lock, 30, lock)
