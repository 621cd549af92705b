"""The series of overrides and of the settings."""

from collections.abc import Iterator

from streams.daemon.daemon import Daemon
from streams.web.metrics.exposition import family, labels, single


def control_metrics(daemon: Daemon) -> Iterator[str]:
    in_force = (each for shard in daemon.shards for each in shard.view.overrides_in_force())
    active = {labels(experiment=name, arm=o.arm or "", kind=o.kind): 1 for name, o in in_force}
    yield family("override_active", "An override that is in force.", active.items())
    yield single(
        "config_last_reload_successful",
        "Whether the last attempt to read the settings succeeded.",
        daemon.last_reload.problem is None,
    )
    yield single(
        "config_last_reload_success_timestamp_seconds",
        "When the settings were last read with success.",
        daemon.last_reload.succeeded_at,
    )
    yield family(
        "config_restart_needed",
        "A key that has changed in the file, and applies only after a restart.",
        ((labels(key=key), 1) for key in daemon.last_reload.needs_restart),
    )
