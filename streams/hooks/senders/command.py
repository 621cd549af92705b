"""A program that is run for each event, without a shell, and reads it on standard input."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Sequence

import msgspec

from streams.config.hooks import CommandHook, revealed
from streams.errors import UsageError
from streams.events import Event
from streams.hooks.senders.base import DeliveryError, Sender
from streams.hooks.status import Failure

# The rest of the daemon's environment holds the secrets of the broker and of other hooks.
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR")


class CommandSender(Sender):
    def __init__(self, hook: CommandHook) -> None:
        self._hook = hook
        self._env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self._env |= {name: revealed(value) for name, value in hook.env.items()}
        if shutil.which(hook.command[0], path=self._env.get("PATH")) is None:
            raise UsageError(f"{hook.command[0]!r} is not a program that can be run")
        self._running: subprocess.Popen[bytes] | None = None

    def send(self, events: Sequence[Event]) -> None:
        (event,) = events
        try:
            status = self._run(msgspec.json.encode(event) + b"\n")
        except OSError as error:
            raise DeliveryError(Failure.UNREACHABLE, f"cannot run it: {error.strerror}") from None
        if status:
            failure = Failure.REFUSED if status == os.EX_DATAERR else Failure.ERROR
            raise DeliveryError(failure, f"exit status {status}")

    def interrupt(self) -> None:
        if (process := self._running) and process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    def _run(self, line: bytes) -> int:
        timeout = self._hook.timeout_seconds
        with subprocess.Popen(
            self._hook.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=self._env,
            start_new_session=True,  # so that its children can be killed with it
        ) as self._running:
            try:
                self._running.communicate(line, timeout)
            except subprocess.TimeoutExpired:
                self.interrupt()
                raise DeliveryError(Failure.TIMEOUT, f"killed after {timeout:g} s") from None
        return self._running.returncode
