"""One spelling for all the names that `folded` makes equal, such as 7 and 7.0."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from streams.names import folded


class Spellings:
    """Of the experiments, or of one experiment's arms.

    The spelling in the settings comes first, and then the one that already has a slot.
    """

    __slots__ = ("_chosen", "_contested", "_listed", "_slots")

    def __init__(self, slots: dict[str, int], listed: Mapping[str, str]) -> None:
        """`slots` is the catalog's own look-up. `listed` has the settings' names by folded name."""
        self._slots, self._listed = slots, listed
        self._chosen: dict[str, str] = {}  # by folded name; most names are their own, and left out
        self._contested: set[str] = set()  # folded names that were restored in several spellings

    def of(self, name: str) -> str:
        """Return the spelling in use, or for a new name its own."""
        key = folded(name)
        return self._listed.get(key) or self._chosen.get(key, key if key in self._slots else name)

    def is_superseded(self, name: str) -> bool:
        """Whether this restored name's events now go to another spelling of it."""
        return bool(self._contested) and self.of(name) != name

    def add(self, name: str, slot: int) -> None:
        self._slots[name] = slot
        if (key := folded(name)) != name:
            self._chosen[key] = name

    def remove(self, name: str) -> None:
        del self._slots[name]
        if (key := folded(name)) not in self._contested:
            self._chosen.pop(key, None)

    def choose(self, trials: Callable[[int], float]) -> dict[int, str]:
        """Choose among restored names. Return the slots that take on the settings' spelling.

        Older state can hold a name in several spellings. Their statistics cannot be merged, so all
        keep their slots, and the listed or else the busiest one takes the events.
        """
        slots, renamed = self._slots, {}
        alike = defaultdict(list)
        for name in slots:
            alike[folded(name)].append(name)
        for key, names in alike.items():
            name = names[0]
            if len(names) > 1:
                self._contested.add(key)
                name = max(names, key=lambda each: trials(slots[each]))
            if (listed := self._listed.get(key, name)) not in slots:
                renamed[slots[name]] = listed
            if listed != key or len(names) > 1:
                self._chosen[key] = listed
        if renamed:
            in_order = {renamed.get(slot, name): slot for name, slot in slots.items()}
            slots.clear()
            slots.update(in_order)
        return renamed
