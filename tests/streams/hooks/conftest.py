import pytest

from streams.hooks import worker


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(worker, "FIRST_BACKOFF", 0.02)
    monkeypatch.setattr(worker, "LONGEST_BACKOFF", 0.1)
    monkeypatch.setattr(worker, "IDLE_SECONDS", 0.05)
