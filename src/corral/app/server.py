"""Runs a server: recover, listen, serve, and stop cleanly."""

import asyncio
import gc
import logging
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from ssl import SSLContext
from typing import TYPE_CHECKING

import uvicorn

from corral import __version__
from corral.api.application import create_application
from corral.api.peers import Front, PeerProtocol, websocket_protocol
from corral.app import system
from corral.app.assembly import assemble
from corral.app.backups import open_site
from corral.app.collecting import lasting
from corral.app.listening import BARE_HTTP, Port
from corral.app.owner import Owner
from corral.app.settings_file import SettingsFile
from corral.app.whereabouts import note_progress, note_use
from corral.gateway.door import SshDoor
from corral.gateway.port import serve_ssh
from corral.portal.ports.sites import PortSites
from corral.portal.wing import portal_wing
from corral.service.callers import Caller
from corral.service.services import Services
from corral.service.watches import keep_up
from corral.store.writer import Writer
from corral.wire import replies, streams
from corral.wire.home import Home

if TYPE_CHECKING:
    from corral.app.term import Term
    from corral.store.read_ahead import ReadAhead

log = logging.getLogger(__name__)

NOTE_EVERY = 10.0  # seconds between two notes of how far the database has come


class _HttpServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, tls: SSLContext | None) -> None:
        super().__init__(config)
        self._tls = tls

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn has one TLS setting for all its sockets, and the unix ones must stay plain."""
        servers = []
        for one in sockets or ():
            self.config.ssl = None if one.family == socket.AF_UNIX else self._tls
            await super().startup([one])
            servers += self.servers
        self.servers = servers

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `_serve` takes them, since the control loop must stop after the last request


def run(
    home: Home,
    settings: SettingsFile,
    owner: Owner,
    port: Port,
    ready: Callable[[], None],
    term: "Term | None" = None,
    ahead: "ReadAhead | None" = None,
) -> None:
    """With a `term`, it is the leader of several."""
    tcp, tls, url = port.tcp, port.tls, port.url
    engine = open_site(home, settings.settings)
    with tcp, closing(Writer(engine)) as writer:
        note_use(home, settings.settings.database, writer.installation, writer.epoch)
        with lasting():
            services = assemble(home, owner, settings.settings, engine, writer, settings.notices, term, ahead)

        def describe(caller: Caller) -> replies.Server:
            return replies.Server(
                pid=os.getpid(),
                url=url,
                version=__version__,
                home=home.path,
                notices=settings.notices(),
                user=caller.name,
                admin=caller.admin,
                host=socket.gethostname().partition(".")[0],
                lsf_memory_unit=settings.settings.lsf.memory_unit,
                lsf_memory_per=settings.settings.lsf.memory_per,
                standbys=term.standbys if term else None,
                backend="kubernetes" if settings.settings.kubernetes else "local",
            )

        front = Front(settings.settings.url, settings.settings.proxies)
        door = SshDoor(services.access, Path(home.ssh_key))
        gate = create_application(services, front, url, describe, door.open, portal_wing(services, front, url))
        application = PortSites(gate, services, front, tls)
        config = uvicorn.Config(
            term.bridge_outages(application) if term else application,
            http=PeerProtocol,
            ws=websocket_protocol,  # type: ignore[arg-type]
            ws_max_size=streams.MAX_MESSAGE,
            ws_per_message_deflate=False,
            ws_ping_timeout=None,  # a client that is paused with Ctrl-Z keeps its stream
            log_level="warning",
            timeout_graceful_shutdown=3,
            **BARE_HTTP,
        )
        gc.freeze()  # the imports' objects stay for good, and each full collection would walk them
        note = partial(note_progress, home, writer)
        with closing(services.jobs.control):
            asyncio.run(_serve(home, owner, services, _HttpServer(config, tls), tcp, door, ready, term, note))
        note()
    engine.dispose()
    log.info("Stopped. Jobs that run go on")


async def _serve(
    home: Home,
    owner: Owner,
    services: Services,
    http: _HttpServer,
    tcp: socket.socket,
    door: SshDoor,
    ready: Callable[[], None],
    term: "Term | None",
    note: Callable[[], None],
) -> None:
    service = services.jobs
    control, told = service.control, asyncio.Event()

    def tell_to_stop() -> None:
        if term:
            term.is_stopping = True
        told.set()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, tell_to_stop)
    await control.recover()
    if address := service.site.settings.ssh_listen:  # first, so that no command finds a server which then gives up
        await serve_ssh(door, services, address)
    with suppress(FileNotFoundError):
        os.unlink(home.socket)
    unix = [*([system.open_socket()] if owner.machine_wide else []), home.open_socket(listen=True)]
    for one in unix:
        one.listen(http.config.backlog)
    looping, serving = asyncio.create_task(control.run()), asyncio.create_task(http.serve([*unix, tcp]))
    nodes = service.backend.nodes
    named = (
        "; ".join(f"{node.name}, {'a namespace' if node.is_quota else node.capacity}" for node in nodes[:20])
        or "none yet"
    )
    log.info("Corral %s is ready, with the nodes: %s%s", __version__, named, "; ..." * (len(nodes) > 20))
    watching = [asyncio.create_task(keep_up(watch)) for watch in services.watches]
    watching.append(asyncio.create_task(_keep_noting(note)))
    ready()

    leaving = asyncio.create_task(_until_told_or_homeless(told, home))
    done, _ = await asyncio.wait([looping, serving, leaving], return_when=asyncio.FIRST_COMPLETED)
    if leaving not in done:
        # Memory can no longer be trusted. Ending as a crash does lets the next server recover from the store.
        log.critical("The server has failed", exc_info=done.pop().exception())
        note()
        os._exit(1)
    if leaving.result():
        os.unlink(home.socket)
    if owner.machine_wide:
        system.remove_socket()
    http.should_exit = True
    control.release_watchers()
    await serving
    for watch in watching:
        watch.cancel()
    control.stop()
    await looping
    await service.backend.close()


async def _keep_noting(note: Callable[[], None]) -> None:
    while True:
        await asyncio.sleep(NOTE_EVERY)
        await asyncio.to_thread(note)


async def _until_told_or_homeless(told: asyncio.Event, home: Home) -> bool:
    """A server whose folder was removed can serve nobody. Returns whether the socket there is still its own."""

    def identity() -> int | None:
        with suppress(OSError):
            return os.stat(home.socket).st_ino
        return None

    own = identity()
    while not told.is_set() and identity() == own:
        with suppress(TimeoutError):
            await asyncio.wait_for(told.wait(), 5)
    return identity() == own
