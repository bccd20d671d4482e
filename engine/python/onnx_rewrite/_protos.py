"""A ModelProto to and from bytes, piece by piece.

Protobuf refuses a message of over 2 GB, and copies a smaller one several times as its buffer
grows. The engine has no such limit. So protobuf is handed only the small parts of a model, and the
fields that frame them are written and read here.
"""

import functools
import math
import mmap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import onnx
from google.protobuf.message import EncodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

LARGEST_MESSAGE = 2**31 - 2**10
BULKY_ELEMENTS = 1 << 14
LONGEST_HEAD = 11
VARINT, FIXED64, DELIMITED, GROUP, GROUP_END, FIXED32 = range(6)

Fields = Iterable[tuple[Any, Any]]  # As ListFields gives them.


def varint(number: int) -> bytes:
    digits = bytearray()
    while number >= 128:
        digits.append(number & 127 | 128)
        number >>= 7
    digits.append(number)
    return bytes(digits)


@functools.lru_cache(maxsize=1 << 12)
def head(number: int, length: int) -> bytes:
    return varint(number << 3 | DELIMITED) + varint(length)


def unknown_pieces(fields: Iterable[Any]) -> Iterator[bytes]:
    """The fields of a newer ONNX than the one that is installed."""
    for field in fields:
        yield varint(field.field_number << 3 | field.wire_type)
        if field.wire_type == VARINT:
            yield varint(field.data)
        elif field.wire_type == DELIMITED:
            yield varint(len(field.data)) + field.data
        elif field.wire_type == GROUP:
            yield from unknown_pieces(field.data)
            yield varint(field.field_number << 3 | GROUP_END)
        else:
            yield field.data.to_bytes(4 if field.wire_type == FIXED32 else 8, "little")


def field_pieces(kind: type[Message], fields: Fields) -> Iterator[bytes]:
    for field, value in fields:
        if field.message_type:
            for item in [value] if isinstance(value, Message) else value:
                whole = serialized(item)
                inner = list(pieces(item)) if whole is None else [whole]
                yield head(field.number, sum(map(len, inner)))
                yield from inner
        elif isinstance(value, bytes):
            yield head(field.number, len(value))
            yield value
        else:
            yield kind(**{field.name: value}).SerializeToString()


def is_bulky(message: Message) -> bool:
    if isinstance(message, onnx.TensorProto):
        return message.HasField("raw_data") and math.prod(message.dims) >= BULKY_ELEMENTS
    return isinstance(message, onnx.GraphProto)


def serialized(message: Message) -> bytes | None:
    """None for a message that is better taken in pieces."""
    try:
        return None if is_bulky(message) else message.SerializeToString()
    except (EncodeError, ValueError):  # It is too large after all.
        return None


def pieces(message: Message) -> Iterator[bytes]:
    yield from field_pieces(type(message), message.ListFields())
    yield from unknown_pieces(UnknownFieldSet(message))


class Buffer:
    """Memory that grows without being copied, in huge pages."""

    def __init__(self) -> None:
        self.map = mmap.mmap(-1, 1 << 20, flags=mmap.MAP_PRIVATE)

    def extend(self, parts: Iterable[bytes]) -> int:
        """Returns the new length."""
        for part in parts:
            if (needed := self.map.tell() + len(part)) > len(self.map):
                self.map.resize(1 << needed.bit_length())
                with suppress(OSError):
                    self.map.madvise(mmap.MADV_HUGEPAGE)
            self.map.write(part)
        return self.map.tell()


def encode(model: onnx.ModelProto) -> memoryview:
    """The bytes that SerializeToString would give.

    Each weight is dropped as soon as it is in the buffer, so the graph's length is known only
    afterwards. What precedes the graph is therefore written last, into room that was left for it.
    """
    number, fields = model.GRAPH_FIELD_NUMBER, model.ListFields()
    front = b"".join(field_pieces(type(model), (f for f in fields if f[0].number < number)))
    buffer = Buffer()
    graph_start = buffer.extend([bytes(len(front) + LONGEST_HEAD)])
    if model.HasField("graph"):
        front += head(number, buffer.extend(pieces(model.graph)) - graph_start)
    buffer.extend(field_pieces(type(model), (f for f in fields if f[0].number > number)))
    end = buffer.extend(unknown_pieces(UnknownFieldSet(model)))
    start = graph_start - len(front)
    buffer.map[start:graph_start] = front
    return memoryview(buffer.map)[start:end]


def read_varint(data: memoryview, at: int) -> tuple[int, int]:
    """Returns the number, and where it ends."""
    number = shift = 0
    while data[at] >= 128:
        number |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
    return number | data[at] << shift, at + 1


def read_field(data: memoryview, at: int) -> tuple[int, int, int]:
    """Returns the field's tag, where its payload starts, and where it ends."""
    tag, at = read_varint(data, at)
    if tag & 7 in (VARINT, DELIMITED):
        length, at = read_varint(data, at)
        return tag, at, at + (length if tag & 7 == DELIMITED else 0)
    end, inner = at + {FIXED64: 8, FIXED32: 4}.get(tag & 7, 0), tag
    while tag & 7 == GROUP and inner != tag - GROUP + GROUP_END:
        inner, _, end = read_field(data, end)
    return tag, at, end


def merge(message: Message, data: memoryview) -> None:
    start = 0
    while len(data) - start > LARGEST_MESSAGE:
        tag, payload, end = read_field(data, start)
        field = message.DESCRIPTOR.fields_by_number.get(tag >> 3)
        if end - start <= LARGEST_MESSAGE or not field:
            message.MergeFromString(data[start:end])
        elif field.message_type:
            child = getattr(message, field.name)
            merge(child if isinstance(child, Message) else child.add(), data[payload:end])
        else:
            setattr(message, field.name, bytes(data[payload:end]))
        start = end
    message.MergeFromString(data[start:])


def decode(data: memoryview) -> onnx.ModelProto:
    """Takes bytes that the engine has written, which are known to be well formed."""
    model = onnx.ModelProto()
    merge(model, data)
    return model
