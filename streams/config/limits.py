"""The `[limits]` section: how much the daemon takes before it refuses."""

from typing import Annotated

from msgspec import Meta

from streams.config.section import Count, Section


class Limits(Section, frozen=True):
    event_bytes: Count = 1_000_000
    list_length: Count = 100_000
    name_length: Count = 256
    trials: Count = 10**12
    experiments: Count = 100_000
    arms: Count = 500_000
    arms_per_experiment: Count = 100_000
    schemas: Count = 1_000
    waiting_events: Annotated[int, Meta(gt=0, le=10**9)] = 12_000_000
    metric_arms: Count = 2_000
    history_series: Annotated[int, Meta(ge=0, le=10**6)] = 2_000
    past_incident_days: Count = 186
    past_incident_bytes: Count = 20_000_000
    outbox_events: Count = 100_000
    reject_file_bytes: Count = 10_000_000
