"""Keeps a server from a PostgreSQL database whose running tasks it could not see. It would run them a second time."""

import hashlib
import logging
import os
import secrets
import socket
from contextlib import closing, suppress
from pathlib import Path

from corral.app.backups import open_site
from corral.app.whereabouts import standing_of
from corral.config import Settings
from corral.model.errors import Refusal
from corral.store.lease import Lease, Residence
from corral.store.migrating import is_known
from corral.wire.home import Home

log = logging.getLogger(__name__)


def move_in(home: Home, settings: Settings) -> None:
    """It migrates nothing, since a server of an older release may be at work."""
    assert settings.database
    standing = standing_of(settings.database)
    if not (standing and is_known(standing.schema)):
        open_site(home, settings).dispose()  # which makes the tables, or refuses
    with closing(Lease(settings.database)) as lease:
        claim(lease, home, settings)


def claim(lease: Lease, home: Home, settings: Settings) -> None:
    """The database belongs to the first home that is used with it, until an admin says otherwise."""
    own = _own(home, settings, _mark(home))
    while True:
        known = lease.residence()
        if known and (known.mark, known.path, known.machine) == (own.mark, own.path, own.machine):
            return
        if known and _needs_adopting(lease.has_tasks(), known, own, home, settings):
            log.warning("The database now belongs to %s, in place of %s on %s", own.path, known.path, known.host)
        if lease.settle(own):
            return


def require_own(home: Home, settings: Settings, has_tasks: bool | None = None) -> None:
    """Refuses what `claim` would, and changes nothing. `has_tasks` stands in for the database's word on that."""
    assert settings.database
    own = _own(home, settings, _mark(home) if os.path.exists(home.mark) else "")
    with closing(Lease(settings.database)) as lease:
        if known := lease.residence():
            _needs_adopting(lease.has_tasks() if has_tasks is None else has_tasks, known, own, home, settings)


def _own(home: Home, settings: Settings, mark: str) -> Residence:
    return Residence(mark, os.path.realpath(home.path), socket.gethostname(), _machine(settings))


def _needs_adopting(has_tasks: bool, known: Residence, own: Residence, home: Home, settings: Settings) -> bool:
    """If it does and the settings do not allow that, it refuses."""
    fault = _fault(known, own, settings.failover or has_tasks)
    if fault and settings.adopt != (code := hashlib.sha256(repr(known).encode()).hexdigest()[:8]):
        raise Refusal(
            f"{home.settings}: {fault}\nIf no server or job runs there any more, add this line: adopt: {code}"
        )
    return bool(fault)


def _fault(known: Residence, own: Residence, in_use: bool) -> str | None:
    """A home that nothing uses may move."""
    if known.mark != own.mark or (in_use and known.path != own.path):
        return (
            f"the database belongs to another home folder, {known.path} on {known.host}. A server here would take "
            "its jobs for lost. Servers of one database share one folder, at one path, and have failover: true."
        )
    if in_use and known.machine and own.machine and known.machine != own.machine:
        return (
            f"the jobs of this database run on the machine {known.host}, and a server here would take them for lost. "
            "With backend: local, all servers must be on that machine."
        )
    return None


def _mark(home: Home) -> str:
    """Two servers may come to make it at once."""
    if not (path := Path(home.mark)).exists():
        with open(draft := path.with_suffix(f".{secrets.token_hex(4)}"), "w") as file:
            print(secrets.token_hex(16), file=file, flush=True)
            os.fsync(file.fileno())
        with suppress(FileExistsError):
            os.link(draft, path)
        draft.unlink()
    return path.read_text(errors="replace").strip()


def _machine(settings: Settings) -> str:
    if settings.kubernetes:
        return ""
    with suppress(OSError):  # with the name, since clones of an image may have the same id
        return f"{socket.gethostname()} {hashlib.sha256(Path('/etc/machine-id').read_bytes()).hexdigest()[:16]}"
    return socket.gethostname()
