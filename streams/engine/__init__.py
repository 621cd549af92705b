"""Batches in, events out. The engine does no I/O and reads no clock."""
