import pytest

from streams.hooks import courier


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(courier, "FIRST_PAUSE", 0.02)
    monkeypatch.setattr(courier, "LONGEST_PAUSE", 0.1)
    monkeypatch.setattr(courier, "TICK", 0.05)
