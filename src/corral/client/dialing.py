"""Opening a stream: the HTTP upgrade, the request, and the wait for the server's word."""

from collections.abc import Callable

from corral.client import websocket
from corral.client.connection import PATIENCE, SILENCE, Connection, Outage
from corral.client.stream import Stream


def dial(
    connection: Connection,
    job_path: str,
    request: dict[str, object],
    waiting: Callable[[], None] | None = None,
    outage: Outage | None = None,
) -> Stream:
    """Only the upgrade is tried again, since a request that has been sent may have started a program."""
    outage = outage or Outage(connection, PATIENCE)
    while True:
        try:
            link = connection.upgrade(f"{job_path}/stream", *websocket.handshake(), outage)
            break
        except OSError as error:
            outage.endure(error)
    stream = Stream(websocket.WebSocket(link, SILENCE), str(connection.endpoint))
    try:
        stream.open(request, waiting)
    except BaseException:
        stream.close()
        raise
    return stream
