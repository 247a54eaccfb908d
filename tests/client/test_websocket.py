"""Our frames against those of the `websockets` library, and any bytes against our parsers."""

from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode
from websockets.protocol import SERVER, Protocol

from corral.client import websocket
from corral.wire import streams

SIZES = st.sampled_from([0, 1, 125, 126, 127, 65535, 65536, 70001])
PAYLOADS = st.builds(lambda seed, size: (seed * size)[:size], st.binary(min_size=1, max_size=7), SIZES)


@given(PAYLOADS)
def test_a_server_reads_what_was_framed(payload):
    (server := Protocol(SERVER)).receive_data(websocket.frame(websocket.BINARY, payload))
    assert [(frame.opcode, bytes(frame.data)) for frame in server.events_received()] == [(Opcode.BINARY, payload)]


@given(st.lists(st.lists(PAYLOADS, min_size=1, max_size=3), max_size=4), st.lists(st.integers(1, 12), max_size=30))
def test_messages_come_whole_however_they_are_split(messages, steps):
    data = b""
    for pieces in messages:
        for number, piece in enumerate(pieces):
            frame = Frame(Opcode.CONT if number else Opcode.BINARY, piece, fin=number == len(pieces) - 1)
            data += Frame(Opcode.PING, b"?").serialize(mask=False) + frame.serialize(mask=False)
    parser, found = websocket.Parser(), []
    for step in [*steps, len(data)]:
        parser.feed(data[:step])
        data = data[step:]
        found += iter(parser.take, None)
    assert [payload for opcode, payload in found if opcode == websocket.BINARY] == list(map(b"".join, messages))


@given(st.sampled_from([b"", b"\x82", b"\x02", b"\x82\x7f", b"\x82\x7e"]), st.binary())
def test_any_bytes_are_frames_or_malformed(start, rest):
    (parser := websocket.Parser()).feed(start + rest)
    with suppress(streams.Malformed):
        list(iter(parser.take, None))


@given(st.binary() | st.sampled_from([b"true", b"1.0", b"-1", b"11", b"10"]).map(b'\x04{"bytes":%b}'.__mod__))
def test_any_message_is_read_or_malformed(message):
    with suppress(streams.Malformed):
        number = streams.number(streams.decode(message)[1], "bytes", 10)
        assert (type(number), 0 <= number <= 10) == (int, True)
