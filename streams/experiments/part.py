"""What the engine asks of each of its parts."""

from collections.abc import Mapping, Sequence

from streams.events import Event
from streams.experiments.profiles import Profile
from streams.state.pages import SavedTable


class Part:
    """Keeps one kind of state for the catalog's slots.

    A part may read the catalog, and knows no other part. The engine calls it from one thread, and
    when it has given out a slot or before it takes one back.
    """

    def tables(self) -> Mapping[str, SavedTable]:
        """Name what a checkpoint saves. Settings have no place there."""
        return {}

    def reserve(self, arms: int, experiments: int) -> None:
        """Make room for that many slots."""

    def open_experiment(self, experiment: int) -> None:
        """Start afresh in a slot that may have been used before. `configure` follows."""

    def open_arm(self, arm: int, experiment: int) -> None:
        """Start afresh in a slot that may have been used before."""

    def check(self, experiment: int, profile: Profile) -> str | None:
        """Say why a running experiment cannot take these settings. Change nothing."""
        return None

    def reload(self) -> None:
        """The catalog has new profiles. Each experiment whose own differs is then `configure`d."""

    def configure(self, experiment: int) -> Sequence[Event]:
        """Apply today's settings to a new, restored or running experiment, and to its arms."""
        return ()

    def forget(self, experiment: int) -> Sequence[Event]:
        """Drop what was learned from an experiment's first rewards, which were no fair sample."""
        return ()

    def close_arms(self, experiment: int, arms: Sequence[int]) -> Sequence[Event]:
        """Forget these arms. If they are the experiment's last, it is closed with them."""
        return ()

    def close(self) -> None:
        """Stop any background work."""
