"""The whole settings file."""

import re
import socket

from streams.config.experiment import ExperimentSettings
from streams.config.fields import Fields
from streams.config.hooks import Hook
from streams.config.kafka import Kafka
from streams.config.limits import Limits
from streams.config.registry import Registry
from streams.config.section import Seconds, Secret, Section, Text


class Settings(Section, frozen=True):
    kafka: Kafka | None = None
    registry: Registry | None = None
    follow: Text | None = None
    state: Text = "rearm-state"
    listen: Text = "127.0.0.1:9788"
    public_url: Text | None = None
    token: Secret | None = None
    checkpoint_seconds: Seconds = 1.0
    fields: Fields = Fields()
    limits: Limits = Limits()
    defaults: ExperimentSettings = ExperimentSettings()
    experiments: dict[str, ExperimentSettings] = {}  # noqa: RUF012
    hooks: dict[str, Hook] = {}  # noqa: RUF012

    def __post_init__(self) -> None:
        host_and_port(self.listen)
        if self.public_url and not re.fullmatch(r"https?://[^\s/?#@]+[^\s?#]*", self.public_url):
            raise ValueError(
                "`public_url` must be like https://rearm.example.com or http://host:9788/prefix, "
                "with no password, query or fragment"
            )
        mapped = self.fields.values("success") or self.fields.values("failure")
        if mapped and self.measured:
            raise ValueError(
                "`success` and `failure` make each reward 1 or 0, and 1 the better; "
                "leave out `range`, `continuous`, `lower_is_better`, `bad_above` and `bad_below`"
            )

    @property
    def measured(self) -> bool:
        """Whether some experiment's rewards are measurements, so that none can be a status."""
        return any(
            section.range or section.continuous or section.lower_is_better or section.judges
            for section in (self.defaults, *self.experiments.values())
        )

    def of(self, experiment: str) -> ExperimentSettings:
        return self.experiments.get(experiment, self.defaults)

    def incident_url(self, incident: str, address: str | None = None) -> str:
        """Link to an incident's page. `address` is the one that the daemon has bound, if known."""
        base = self.public_url or url_of(address or self.listen)
        return f"{base.rstrip('/')}/#?incident={incident}"


def url_of(address: str) -> str:
    """Return the URL at which others can probably reach a daemon that listens there."""
    host, port = host_and_port(address)
    host = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def host_and_port(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:([\w.-]+)|\[([\w.%]*:[\w:.%]+)\]):(\d{1,5})", address, re.ASCII)
    if not match or int(match[3]) > 65535:
        raise ValueError(
            f"`listen` must be HOST:PORT, like 127.0.0.1:9788, 0.0.0.0:9788 or [::1]:9788, "
            f"not {address!r}"
        )
    return match[1] or match[2], int(match[3])
