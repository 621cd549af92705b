"""How kernels look at bytes: through a bare pointer, up to 16 at a time.

Reads may pass the end of what they are after, so every buffer ends in `PADDING`.
"""

from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from detector.compiled import inline, intrinsic

Text: TypeAlias = Any  # a pointer to bytes, which costs neither index checks nor reference counts

PADDING = bytes(32)
QUOTE, SPACE, TAB, NEWLINE, RETURN, COMMA, COLON, DOT, PLUS, MINUS, ZERO = b'" \t\n\r,:.+-0'
OPEN_LIST, CLOSE_LIST = b"[]"
MAX_NUMBER_BYTES = 1024
LOWER_CASE = 0x20  # the bit that a capital letter lacks

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_LANES = ir.VectorType(_BYTE, 16)
_POINTER = types.CPointer(types.uint8)
_EACH_BYTE = 0x0101010101010101
_MIXER = -0x61C8864680B583EB  # 2^64 over the golden ratio, as a signed integer


@intrinsic
def text_of(_: Any, data: Any) -> Any:
    """Point at the first byte of a `bytes` object."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_helper(builder, data, arguments[0]).data

    return _POINTER(data), emit


def _load(builder: Any, text: Any, at: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(text, [at]), kind.as_pointer()), align=1)


@intrinsic
def word_at(_: Any, text: Any, at: Any) -> Any:
    """Read eight bytes as a little-endian integer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(builder, arguments[0], arguments[1], _WORD)

    return types.int64(_POINTER, types.int64), emit


@intrinsic
def _distance_to_stop(_: Any, text: Any, at: Any, one: Any, other: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _load(builder, arguments[0], arguments[1], _LANES)
        stops = builder.icmp_signed("<", lanes, _LANES([SPACE] * 16))
        for byte in arguments[2:]:
            first = builder.insert_element(_LANES(None), byte, _WORD(0))
            copies = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 16)(None))
            stops = builder.or_(stops, builder.icmp_signed("==", lanes, copies))
        bits = builder.bitcast(stops, ir.IntType(16))
        return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), _WORD)

    return types.int64(_POINTER, types.int64, types.uint8, types.uint8), emit


@intrinsic
def strtod(_: Any, text: Any, at: Any, length: Any) -> Any:
    """Read a decimal of under `MAX_NUMBER_BYTES`, correctly rounded, with the C library."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, start, size = arguments
        # The C library reads on while there are digits, so it gets a copy that ends in a zero.
        copy = cgutils.alloca_once(builder, _BYTE, MAX_NUMBER_BYTES)
        cgutils.raw_memcpy(builder, copy, builder.gep(source, [start]), size, 1)
        builder.store(_BYTE(0), builder.gep(copy, [size]))
        kind = ir.FunctionType(ir.DoubleType(), [source.type, source.type])
        function = cgutils.get_or_insert_function(builder.module, kind, "strtod")
        return builder.call(function, [copy, source.type(None)])

    return types.float64(_POINTER, types.int64, types.int64), emit


@inline
def next_stop(text: Text, at: int, one: int, other: int) -> int:
    """Find the next byte that is `one`, `other`, a control character or not ASCII."""
    while True:
        distance: int = _distance_to_stop(text, at, one, other)
        at += distance
        if distance < 16:
            return at


@inline
def is_digit(byte: int) -> bool:
    return ZERO <= byte <= ZERO + 9


@inline
def short_word(text: Text, start: int, length: int) -> int:
    """Read up to seven bytes as an integer, for comparison with a `word`."""
    return int(word_at(text, start) & ((1 << 8 * length) - 1))


def word(letters: bytes) -> int:
    return int.from_bytes(letters, "little")


@inline
def stripped(text: Text, start: int, end: int) -> tuple[int, int]:
    while start < end and text[start] <= SPACE:
        start += 1
    while start < end and text[end - 1] <= SPACE:
        end -= 1
    return start, end


@inline
def lower_case(letters: int) -> int:
    """Turn the ASCII capitals among eight bytes into small letters."""
    low = letters & 0x7F * _EACH_BYTE
    # The first sum carries into a byte's top bit from A on, and the second after Z.
    capitals = ((low + 0x3F * _EACH_BYTE) ^ (low + 0x25 * _EACH_BYTE)) & ~letters
    return letters | (capitals >> 2) & LOWER_CASE * _EACH_BYTE


@inline
def mix(state: int, bits: int) -> int:
    state = (state ^ bits) * _MIXER
    return int(state ^ np.int64(np.uint64(state) >> np.uint64(29)))


@inline
def digest(text: Text, start: int, end: int, state: int, any_case: bool) -> int:
    """Hash a stretch of text to 64 bits, going on from an earlier hash or a seed."""
    state = mix(state * _MIXER, end - start)
    while end - start >= 8:
        letters = word_at(text, start)
        state = mix(state, lower_case(letters) if any_case else letters) * _MIXER
        start += 8
    letters = short_word(text, start, end - start)
    return mix(state, lower_case(letters) if any_case else letters)
