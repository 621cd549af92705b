"""The Python values of types that Avro and Protobuf both hold as plain numbers or bytes."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DECIMAL_BYTES = 128  # converting a longer one takes quadratic time


class Instant(int):
    """Microseconds since 1970. A `datetime` for each event would cost as much as parsing it."""

    __slots__ = ()

    def readable(self) -> datetime | int:
        try:
            return _EPOCH + timedelta(microseconds=self)
        except OverflowError:
            return int(self)


def decimal(unscaled: bytes, scale: int) -> Decimal:
    if len(unscaled) > _DECIMAL_BYTES or abs(scale) > 3 * _DECIMAL_BYTES:
        raise ValueError("a decimal has too many digits")
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")


def single(number: float) -> float:
    """By way of its shortest decimal, a single-precision 0.7 stays 0.7."""
    return float(str(np.float32(number)))
