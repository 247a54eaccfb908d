"""Values on a stream: a head with a number and two lengths, then JSON, then the bytes that the JSON points into."""

import dataclasses
import json
import struct
from collections.abc import Sequence
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

HEAD = struct.Struct("!QII")
LARGEST = 64 * 2**20


def pack(number: int, value: object) -> bytes:
    blobs: list[bytes] = []
    size = 0

    def plain(one: Any) -> object:
        nonlocal size
        if not isinstance(one, bytes):
            return [getattr(one, field.name) for field in dataclasses.fields(one)]
        blobs.append(one)
        size += len(one)
        return [size - len(one), size]

    text = json.dumps(value, default=plain).encode()
    return b"".join([HEAD.pack(number, len(text), size), text, *blobs])


def unpack(kind: Any, value: Any, blob: bytes) -> Any:
    """Parsed JSON as a value of this type. Raises `ValueError` or `TypeError` for anything else."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):  # X | None
        return None if value is None else unpack(inner[0], value, blob)
    if type(value) is kind or (origin is Literal and value in inner):
        return value
    if type(value) is list:
        if kind is bytes:
            start, end = value
            return blob[start:end]
        if origin in (list, Sequence):
            return [unpack(inner[0], one, blob) for one in value]
        if origin is tuple:
            kinds = inner[:1] * len(value) if inner[-1] is ... else inner
            return tuple(unpack(*pair, blob) for pair in zip(kinds, value, strict=True))
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            return kind(*(unpack(*pair, blob) for pair in zip(hints(kind).values(), value, strict=True)))
    raise TypeError(f"{kind} was expected")


hints = cache(get_type_hints)
