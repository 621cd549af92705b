"""The process's dealings with whoever started it: signals in, systemd notifications out."""

import os
import queue
import signal
import socket
import threading
from contextlib import suppress


def stop_on_signals() -> threading.Event:
    """Return an event that SIGTERM and SIGINT set. A second signal ends the process at once."""
    stopping = threading.Event()

    def request_stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stopping.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, request_stop)
    return stopping


def reload_on_hangup() -> queue.SimpleQueue[int]:
    """Return a queue that gets an item for each SIGHUP."""
    hangups: queue.SimpleQueue[int] = queue.SimpleQueue()
    signal.signal(signal.SIGHUP, lambda number, frame: hangups.put(number))
    return hangups


def notify(state: str) -> None:
    """Tell systemd, if it is listening."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            abstract = address.startswith("@")
            channel.sendto(state.encode(), "\0" + address[1:] if abstract else address)
