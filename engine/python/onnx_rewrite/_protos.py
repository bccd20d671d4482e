"""A ModelProto to and from bytes, piece by piece.

Protobuf refuses a message of over 2 GB, and copies a smaller one several times as its buffer
grows. The engine has no such limit. So protobuf is handed only the small parts of a model, and the
fields that frame them are written and read here. Weights can stay apart from those bytes, so that
each is copied only once out of a ModelProto and once into the next.
"""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import onnx
from google.protobuf.message import EncodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

LARGEST_MESSAGE = 2**31 - 2**10
BULKY_ELEMENTS = 1 << 14
VARINT, FIXED64, DELIMITED, GROUP, GROUP_END, FIXED32 = range(6)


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


def framed(number: int, inner: list[bytes]) -> list[bytes]:
    return [head(number, sum(map(len, inner))), *inner]


def message_pieces(number: int, items: Sequence[Message]) -> list[bytes]:
    try:
        wholes = [item.SerializeToString() for item in items]
    except (EncodeError, ValueError):  # One is too large.
        return [part for item in items for part in framed(number, pieces(item))]
    return [part for whole in wholes for part in (head(number, len(whole)), whole)]


def initializer_pieces(tensor: onnx.TensorProto, weights: list[bytes] | None) -> list[bytes]:
    if weights is not None:
        weights.append(b"")
    if tensor.HasField("raw_data") and math.prod(tensor.dims) >= BULKY_ELEMENTS:
        return framed(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, pieces(tensor, weights))
    return message_pieces(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, [tensor])


def pieces(message: Message, weights: list[bytes] | None = None) -> list[bytes]:
    """`weights` takes the data of the large initializers, if it is given."""
    parts: list[bytes] = []
    for field, value in message.ListFields():
        if isinstance(value, onnx.GraphProto):
            parts += framed(field.number, pieces(value, weights))
        elif field.name == "initializer":
            parts += [part for tensor in value for part in initializer_pieces(tensor, weights)]
        elif field.message_type:
            parts += message_pieces(field.number, [value] if isinstance(value, Message) else value)
        elif field.name == "raw_data" and weights is not None and value:
            weights[-1] = value
        elif isinstance(value, bytes):
            parts += framed(field.number, [value])
        else:
            parts.append(type(message)(**{field.name: value}).SerializeToString())
    return [*parts, *unknown_pieces(UnknownFieldSet(message))]


def encode(model: onnx.ModelProto) -> bytes:
    """The bytes that SerializeToString would give."""
    return b"".join(pieces(model))


def encode_apart(model: onnx.ModelProto) -> tuple[bytes, list[bytes]]:
    """The list has an item for each initializer: the raw data that the bytes leave out, or b""."""
    weights: list[bytes] = []
    return b"".join(pieces(model, weights)), weights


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
