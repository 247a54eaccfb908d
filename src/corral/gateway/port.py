"""The gateway's own TCP port, for a plain ssh with a user's key."""

import asyncio
import logging

from corral.gateway.door import SshDoor
from corral.model.errors import Refusal
from corral.service.services import Services
from corral.service.ssh_keys import Entrance
from corral.wire.addresses import cannot_listen, listening_on

log = logging.getLogger(__name__)
_accepting: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly


async def serve_ssh(door: SshDoor, services: Services, address: tuple[str, int]) -> None:
    """Returns once it listens."""
    host, port = address
    server = await door.server()
    from corral.gateway.reception import Reception  # asyncssh is loaded by now

    try:
        listener = listening_on(host, port)
    except OSError as error:
        raise Refusal(f"ssh_listen: {cannot_listen(host, port, error)}") from None
    listener.setblocking(False)
    services.ssh_keys.listening = at = Entrance(host, listener.getsockname()[1], server.public_key)
    _accepting.add(task := asyncio.create_task(Reception(server, services).accept(listener)))
    task.add_done_callback(_accepting.discard)
    log.info("SSH is on port %d of %s, with the host key %s", at.port, host, at.key.fingerprint)
