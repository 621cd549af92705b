"""From bytes to a `Batch`: a reader makes typed columns, and one set of rules makes them events.

The work is compiled because a Python object per event costs several times the whole of this.
"""
