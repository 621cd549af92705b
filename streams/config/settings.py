"""The whole settings file."""

from streams.config.experiment import ExperimentSettings
from streams.config.fields import Fields
from streams.config.hooks import Hook
from streams.config.kafka import Kafka
from streams.config.limits import Limits
from streams.config.section import Seconds, Secret, Section, Text


class Settings(Section, frozen=True):
    kafka: Kafka | None = None
    follow: Text | None = None
    state: Text = "rearm-state"
    listen: Text = "127.0.0.1:9788"
    token: Secret | None = None
    checkpoint_seconds: Seconds = 1.0
    fields: Fields = Fields()
    limits: Limits = Limits()
    defaults: ExperimentSettings = ExperimentSettings()
    experiments: dict[str, ExperimentSettings] = {}  # noqa: RUF012
    hooks: dict[str, Hook] = {}  # noqa: RUF012

    def of(self, experiment: str) -> ExperimentSettings:
        return self.experiments.get(experiment, self.defaults)
