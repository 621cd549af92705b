"""Records as bytes: MessagePack with numpy arrays, compressed. Decoding runs no code."""

import functools
from typing import Any

import lz4.frame
import msgspec
import numpy as np

_ARRAY = 1  # our MessagePack extension type


def encode(value: Any) -> bytes:
    packed = msgspec.msgpack.encode(value, enc_hook=_pack)
    return bytes(lz4.frame.compress(packed, content_checksum=True))


def decode(record: bytes) -> Any:
    """Raises `ValueError` for bytes that `encode` did not make."""
    try:
        return msgspec.msgpack.decode(lz4.frame.decompress(record), ext_hook=_unpack)
    except (RuntimeError, TypeError, MemoryError, msgspec.DecodeError) as error:
        raise ValueError(f"a record cannot be read ({error})") from None


def _pack(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        parts = _describe(value.dtype), value.shape, value.tobytes()
        return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode(parts))
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"state cannot hold a {type(value).__name__}")


def _unpack(code: int, data: memoryview) -> Any:
    description, shape, content = msgspec.msgpack.decode(data, type=tuple[bytes, list[int], bytes])
    return np.frombuffer(content, _dtype(description)).reshape(shape).copy()


@functools.lru_cache
def _describe(dtype: np.dtype[Any]) -> bytes:
    return msgspec.json.encode(np.lib.format.dtype_to_descr(dtype))


@functools.lru_cache
def _dtype(description: bytes) -> np.dtype[Any]:
    return np.lib.format.descr_to_dtype(msgspec.json.decode(description))
