"""Reading the settings again while the daemon runs. What can fail is tried before any change."""

import logging
import threading
import time
from collections.abc import Callable

from streams.config.settings import Settings
from streams.daemon.commands import UnavailableError
from streams.daemon.daemon import Daemon, ReloadStatus
from streams.daemon.warm_up import warm_up
from streams.errors import UsageError
from streams.experiments.profiles import Profiles
from streams.hooks.records import OutboxRecords
from streams.hooks.senders import make_sender

log = logging.getLogger(__name__)

# These say what is read, how it is decoded, and where things are kept and served.
NEED_A_RESTART = ("kafka", "registry", "follow", "state", "listen", "fields", "limits")


class Reloader:
    def __init__(self, daemon: Daemon, load: Callable[[], Settings] | None = None) -> None:
        """`load` reads the file again, under the flags and variables of the start."""
        self._daemon, self._load = daemon, load
        self._lock = threading.Lock()

    def reload(self) -> list[str]:
        """Return the keys that need a restart. Raises `UsageError` or `UnavailableError`."""
        if self._load is None:
            log.warning("there is no settings file to reload")
            raise UsageError("this daemon has no settings file; start it with --config FILE")
        with self._lock:
            try:
                needs_restart = self._apply(self._load())
            except Exception as error:
                foreseen = isinstance(error, UsageError | UnavailableError)
                self._daemon.last_reload.problem = problem = str(error) if foreseen else repr(error)
                log.error("the settings were not reloaded: %s", problem, exc_info=not foreseen)
                if foreseen:
                    raise
                raise UsageError(problem) from error  # a user's backend may raise anything
            self._daemon.last_reload = ReloadStatus(time.time(), needs_restart)
        log.info("the settings were reloaded")
        if needs_restart:
            log.warning("changes to %s need a restart", ", ".join(needs_restart))
        return needs_restart

    def _apply(self, read: Settings) -> list[str]:
        old = self._daemon.settings
        values = {key: getattr(read, key) for key in read.__struct_fields__}
        kept = {key: getattr(old, key) for key in NEED_A_RESTART}
        needs_restart = [name for key in kept for name in _changed(key, kept[key], values[key])]
        try:
            new = Settings(**values | kept)
        except ValueError as error:
            raise UsageError(
                f"{', '.join(needs_restart)} need a restart, and until then {error}"
            ) from None
        profiles, token = Profiles(new), new.token.reveal() if new.token else None
        for name in new.hooks:
            make_sender(name, new, OutboxRecords()).close()
        self._daemon.check_settings(profiles)
        if not _policies(new) <= _policies(old):
            warm_up(new)
        self._daemon.take_settings(new, token)
        return needs_restart


def _changed(key: str, old: object, new: object) -> list[str]:
    """Name the keys that differ, down to those within a table."""
    if old == new:
        return []
    if type(old) is not type(new) or not (fields := getattr(old, "__struct_fields__", ())):
        return [key]
    return [n for f in fields for n in _changed(f"{key}.{f}", getattr(old, f), getattr(new, f))]


def _policies(settings: Settings) -> set[str]:
    return {section.policy for section in (settings.defaults, *settings.experiments.values())}
