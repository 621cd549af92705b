"""The bodies of the experiment routes. Their docstrings and notes go into the OpenAPI schema."""

from datetime import datetime
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from streams.config.shares import Share
from streams.events import OverrideKind


def note(text: str) -> Meta:
    return Meta(description=text)


class Incident(Struct):
    """An incident that is open."""

    id: str
    arms: list[str]
    opened_at: datetime | None
    summary: str


class Overview(Struct, kw_only=True):
    """An experiment at a glance. Times are those of the events, and null if they have none."""

    labels: Annotated[dict[str, str], note("Of a segment: its parts, by field.")] | UnsetType = (
        UNSET
    )
    policy: str
    arm_count: int
    events: int
    changes: int
    incidents: Annotated[int, note("How many have opened so far.")]
    open_incidents: list[Incident]
    verdict: str | None
    backend_error: Annotated[str | None, note("Why the backend fails, while it does.")]
    last_event_at: datetime | None


class Experiments(Struct):
    """Those with an open incident come first, and then the rest by name."""

    total: Annotated[int, note("How many match `search`.")]
    experiments: dict[str, Overview]


class Arm(Struct, gc=False):
    """Rewards are in the experiment's own units."""

    count: Annotated[int, note("All trials ever.")]
    reward: Annotated[float, note("Their sum.")]
    trials: Annotated[int, note("Trials since the last restart.")]
    mean: Annotated[float | None, note("Their mean.")]
    lower: Annotated[float | None, note("With `upper`, a 95% confidence interval for the mean.")]
    upper: float | None
    index: Annotated[float | None, note("The kl-UCB index: the best mean that is still plausible.")]
    weight: Annotated[float, note("The chance that a decision chooses it.")]
    weight_limit: Annotated[float, note("The most weight it may have: under 1 if it is limited.")]
    share: Annotated[float, note("Its observed share of the experiment's latest events.")]
    expected: Annotated[float | None, note("The mean that is usual for it at this time.")]
    smallest_fall: Annotated[
        float | None, note("How much worse than that would page within an hour, at its traffic.")
    ]
    changes: int
    retired: bool
    changed_at: datetime | None
    first_event_at: datetime | None
    last_event_at: datetime | None


class PastChange(Struct):
    """The indices count the arm's trials from 1."""

    arm: str
    started_at: datetime | None
    detected_at: datetime | None
    started_index: int
    detected_index: int
    mean_before: float
    mean_after: float


class Override(Struct):
    """A bound on an arm's weight, or a mute of the experiment. Times are the daemon's."""

    arm: Annotated[str | None, note("Null for a mute, as are `min` and `max`.")]
    kind: OverrideKind
    min: float | None
    max: float | None
    reason: str
    started_at: datetime | None
    until: Annotated[datetime | None, note("Null if it lasts until it is restored.")]
    ended_at: Annotated[datetime | None, note("Null while it is in force.")]


class Experiment(Overview, kw_only=True):
    """An experiment in full."""

    name: str
    range: Annotated[
        tuple[float, float] | None, note("The lowest and the highest reward, if there are such.")
    ]
    lower_is_better: bool
    verdict_summary: Annotated[
        str | None, note("The verdict as a sentence or, before one, what it still needs.")
    ]
    report: Annotated[dict[str, bool | float | str | None], note("The backend's own figures.")]
    shares: Annotated[dict[str, Share], note("The bounds on weights that apply now, by arm.")]
    overrides: Annotated[list[Override], note("Those in force and recent ones, the oldest first.")]
    total: Annotated[int, note("How many arms match `search`.")]
    arms: dict[str, Arm]
    history: Annotated[list[PastChange], note("These arms' latest changes, the oldest first.")]
