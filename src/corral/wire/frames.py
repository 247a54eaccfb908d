"""The frames of an output stream: a line of JSON, then as many raw bytes as its `size` says."""

import io
import json

from corral.wire.record import Record
from corral.wire.replies import Job

MEDIA_TYPE = "application/vnd.corral.frames"


class Output(Record):
    """Bytes that a task printed. `label` is empty unless several tasks or elements are being read."""

    source: str
    label: str
    attempt: int
    stream: str
    offset: int
    data: bytes


class Status(Record):
    """How the job stands; all its output until then has been sent. `last` closes a complete stream."""

    job: Job
    first_attempt: int
    last: bool


def encode(frame: Output | Status) -> bytes:
    header = frame.to_json()
    data: bytes = header.pop("data", b"")
    header |= {"kind": "output" if isinstance(frame, Output) else "status", "size": len(data)}
    return json.dumps(header, separators=(",", ":")).encode() + b"\n" + data


def decode(stream: io.BufferedIOBase) -> Output | Status | None:
    """The next frame, or None if the stream ends before one is whole."""
    while (line := stream.readline()).endswith(b"\n"):
        header = json.loads(line)
        if len(data := stream.read(header["size"])) < header["size"]:
            break
        if header["kind"] == "output":
            return Output.from_json(header | {"data": data})
        if header["kind"] == "status":
            return Status.from_json(header)
    return None
