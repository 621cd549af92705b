"""How much librdkafka may fetch at once. No I/O, and no clock.

It limits a fetch in compressed bytes and then decompresses all of it, so a megabyte can become a
gigabyte. The size therefore starts small and follows the expansion that is measured. However small
it is, a broker still returns one whole batch.
"""

from collections import deque

from streams.kafka.readers.base import FETCH_BYTES

SAMPLE_SECONDS = 0.2
EXPANDED_BYTES = 2**22  # what one fetch should take in memory
SMALLEST = 2**10  # librdkafka's minimum
_FIRST = 2**13
_RECORD_OVERHEAD = 256  # about what librdkafka allocates for each record
_REMEMBERED_SAMPLES = 50


class FetchSize:
    """Each change of `bytes` costs a new connection, so it moves in large steps."""

    def __init__(self) -> None:
        self.bytes = _FIRST
        self._expansions: deque[float] = deque(maxlen=_REMEMBERED_SAMPLES)

    def observe(self, received: int, records: int, decompressed: int) -> None:
        """Take what arrived in one sample: bytes on the wire, and the records that they held."""
        if not (received and records):
            return
        self._expansions.append((decompressed + records * _RECORD_OVERHEAD) / received)
        safe = min(max(int(EXPANDED_BYTES / max(self._expansions)), SMALLEST), FETCH_BYTES)
        # A trickle needs no large fetches, and says little about what a backlog will hold.
        needed = min(safe, received)
        if safe <= self.bytes // 2:
            self.bytes = safe
        elif needed >= 2 * self.bytes:
            self.bytes = 1 << (needed.bit_length() - 1)
