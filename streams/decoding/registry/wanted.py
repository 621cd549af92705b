"""Which parts of a message are read, so that no time goes to the rest."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from streams.config.fields import KEY, Fields

_Path: TypeAlias = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Wanted:
    """The paths that lead on from some place in a message. The empty path takes all that is there.

    A schema can supply a zero that no producer wrote: proto3 does for an unset number, and Avro
    through a default. At the paths of `never_zero`, such a zero means that there is no value.
    """

    paths: frozenset[_Path]
    never_zero: frozenset[_Path] = frozenset()

    @classmethod
    def in_values(cls, fields: Fields) -> "Wanted":
        roles = fields.roles
        # Rows of counts may have no trials. Naming the field says that these are such rows.
        never_zero = [*roles["time"], *roles["propensity"], *([] if fields.trials else ["trials"])]
        return cls(_paths(fields.names, fields.each), _paths(never_zero, fields.each))

    @classmethod
    def in_keys(cls, fields: Fields) -> "Wanted":
        return cls(_paths(fields.names, None)).field(KEY)

    def __bool__(self) -> bool:
        return bool(self.paths)

    @property
    def zero_is_absent(self) -> bool:
        return () in self.never_zero

    def field(self, name: str) -> "Wanted":
        steps = tuple(name.split("."))
        return self._below(lambda path: [path[len(steps) :]] if path[: len(steps)] == steps else [])

    def items(self) -> "Wanted":
        """A path either picks an item by its number, or goes on in each event of the list."""
        return self._below(lambda path: [path, path[1:]] if path[0].isdigit() else [path])

    def values(self) -> "Wanted":
        """The key of a map may take up any number of steps."""
        return self._below(lambda path: [path[start:] for start in range(1, len(path) + 1)])

    def _below(self, rests: Callable[[_Path], list[_Path]]) -> "Wanted":
        return Wanted(
            frozenset(rest for path in self.paths for rest in (rests(path) if path else [path])),
            frozenset(rest for path in self.never_zero if path for rest in rests(path)),
        )


EVERYTHING = Wanted(frozenset({()}))


def _paths(names: Iterable[str], each: str | None) -> frozenset[_Path]:
    places = list(names)
    if each:
        places += [f"{each}.{name.removeprefix(f'{each}.')}" for name in places]
    return frozenset(tuple(place.split(".")) for place in places)
