"""From bytes to a `Batch`: a format finds each field's cell, and one set of rules reads the cells.

The work is compiled because a Python object per event costs several times the whole of this.
"""
