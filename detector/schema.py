"""What of a table is saved, and how saved rows are read into a table whose columns have changed."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields

from detector.compiled import Ints, Table


class Schema:
    """Saved rows carry the names of their fields, and are read back by name at every depth.

    So fields may be added, reordered or widened freely. Renaming or removing one, or changing its
    meaning, takes a migration.

    :param defaults: The value of a field in a new row, and in a row that was saved before the field
        existed. It is zero unless given here. A nested field has a nested mapping.
    :param unsaved: Top-level fields that hold settings, or that the table's owner works out again.
    """

    def __init__(
        self, dtype: np.dtype[Any], defaults: Mapping[str, Any] = {}, unsaved: Collection[str] = ()
    ) -> None:
        self.dtype = dtype
        self.blank: Table = np.zeros((), dtype)
        _fill(self.blank, defaults)
        self._names = [name for name in dtype.names or () if name not in unsaved]
        self._saved = repack_fields(dtype[self._names], recurse=True)

    def dump(self, table: Table, rows: Ints) -> Table:
        return table.take(rows)[self._names].astype(self._saved)

    def load(self, table: Table, rows: Ints, saved: Table) -> None:
        """Raises `ValueError` if the saved rows do not fit."""
        loaded = np.full(len(rows), self.blank)
        copy_fields(loaded[self._names], saved)
        table[rows] = loaded


def copy_fields(target: Table, source: Table, path: str = "") -> None:
    """Assign by name, where numpy would by position. Fields that `source` lacks are kept."""
    names, known = source.dtype.names, target.dtype.names
    if source.shape != target.shape or (names is None) != (known is None):
        raise ValueError(f"the saved {path or 'table'} has another shape than it should")
    if names is None or known is None:
        np.copyto(target, source, casting="same_kind")
        return
    for name in names:
        field = f"{path}.{name}" if path else f"field {name}"
        if name not in known:
            raise ValueError(f"the saved {field} is unknown")
        copy_fields(target[name], source[name], field)


def _fill(row: Table, defaults: Mapping[str, Any]) -> None:
    for name, value in defaults.items():
        if isinstance(value, Mapping):
            _fill(row[name], value)
        else:
            row[name] = value
