"""The messages of a stream into a task. Each is one binary WebSocket message: a byte for its kind, then a payload."""

import json
from enum import IntEnum
from typing import Any

SUBPROTOCOL = "corral.stream.v1"
WINDOW = 2**20  # the data that each side may send before it needs credit
MAX_DATA = 2**18  # in one message
MAX_MESSAGE = 2**22  # a request holds a whole command line


class Kind(IntEnum):
    INPUT = 0
    STDOUT = 1
    STDERR = 2
    END = 3  # no more data from this side
    CREDIT = 4  # {"bytes"}: this much data has been passed on, and as much more may be sent
    RESIZE = 5  # {"rows", "columns"}
    OPEN = 6  # the client's first message: {"to", ...}
    READY = 7  # the server's first: {"task"}
    EXIT = 8  # the server's last: {"code"}
    ERROR = 9  # the server's last, in place of READY or EXIT: {"code", "message"}


class Malformed(ValueError):
    """The other side does not keep to the protocol."""


def encode(kind: Kind, data: bytes = b"") -> bytes:
    return bytes([kind]) + data


def encode_fields(kind: Kind, **fields: object) -> bytes:
    return encode(kind, json.dumps(fields, separators=(",", ":")).encode())


def decode(message: bytes) -> tuple[Kind, bytes]:
    if not message or message[0] >= len(Kind):
        raise Malformed("a message is of no known kind")
    return Kind(message[0]), message[1:]


def fields(payload: bytes) -> dict[str, Any]:
    try:
        if isinstance(found := json.loads(payload), dict):
            return found
    except (ValueError, RecursionError):
        pass
    raise Malformed("a message holds no JSON object")


def number(payload: bytes, name: str, most: int) -> int:
    value = fields(payload).get(name)
    if type(value) is not int or not 0 <= value <= most:
        raise Malformed(f"{name} is not a whole number from 0 to {most}")
    return value
