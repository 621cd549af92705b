import numpy as np
import pytest

from detector.schema import Schema
from streams.state import codec

ROWS = np.array([2, 0])
OLD = np.dtype([("count", "i4"), ("level", [("trials", "f8"), ("total", "f8")]), ("delta", "f8")])


def saved():
    table = np.array([(1, (10, 5), 0.1), (2, (20, 6), 0.1), (3, (30, 7), 0.1)], OLD)
    return codec.decode(codec.encode(Schema(OLD, unsaved=["delta"]).dump(table, ROWS)))


def test_fields_are_copied_by_name_at_every_depth_and_new_ones_get_their_defaults():
    level = [("total", "f8"), ("floor", "f4"), ("trials", "f8")]
    dtype = np.dtype([("seen", "f8"), ("level", level), ("count", "i8")], align=True)
    table = np.zeros(3, dtype)
    Schema(dtype, {"seen": -1, "level": {"floor": 0.5}}).load(table, ROWS, saved())
    assert table.tolist() == [(-1, (5, 0.5, 10), 1), (0, (0, 0, 0), 0), (-1, (7, 0.5, 30), 3)]


@pytest.mark.parametrize(
    ("level", "problem"),
    [
        ([("trials", "f8"), ("sum", "f8")], "level.total is unknown"),
        ([("trials", "f8"), ("total", "f8", 2)], "level.total has another shape"),
        ("f8", "level has another shape"),
    ],
)
def test_a_field_that_needs_a_migration_is_refused(level, problem):
    dtype = np.dtype([("count", "i4"), ("level", level)])
    with pytest.raises(ValueError, match=problem):
        Schema(dtype).load(np.zeros(3, dtype), ROWS, saved())
