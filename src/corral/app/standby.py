"""One of several servers: it stands by until the lease is free, leads, and stands by again if it loses the lease."""

import logging
import os
import resource
import secrets
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from corral.api.peers import reachable
from corral.app import foresight, home_lock, residence
from corral.app.collecting import lasting
from corral.app.folders import checked_places
from corral.app.fuse import Fuse, now
from corral.app.listening import Port
from corral.app.standby_answers import StandbyAnswers
from corral.app.term import STEP_DOWN, Term
from corral.config import Settings
from corral.model.errors import StorageFailure
from corral.store.database import connect
from corral.store.lease import Lease, Tenure
from corral.store.read_ahead import ReadAhead
from corral.wire.home import FAILOVER, Home

log = logging.getLogger(__name__)

LOOK = 1 / 30  # of the lease's length, between two looks at it
SILENCE = 1 / 4  # of it without a renewal, after which a standby begins to load the jobs
_FORMER = "CORRAL_FORMER_LEASE"  # passed through a step down: the holder that this process was, and the reason


class Standby:
    def __init__(self, home: Home, settings: Settings, port: Port, manner: list[str]) -> None:
        """Make it before the process changes its folder or its limits."""
        assert settings.database
        self._home, self._settings, host = home, settings, socket.gethostname()
        self._port = port
        self._manner = [*manner, FAILOVER + host]
        self._own = Tenure(secrets.token_hex(16), f"{host} (pid {os.getpid()})", reachable(port.url), settings.lease)
        self._lease, self._fuse = Lease(settings.database, max(2, settings.lease / 3)), Fuse()
        self._former, _, why = os.environ.pop(_FORMER, "").partition(" ")
        if why:
            log.warning("%s, so this server has stopped leading. Jobs that run go on", why)
        self._folder, self._files = "/", resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(OSError):
            self._folder = os.getcwd()
        self._situation = "It is starting."
        self.ahead = ReadAhead()

    @contextmanager
    def leading(self, ready: Callable[[], None]) -> Iterator[Term]:
        """Waits for its turn. `ready` is called once it stands by."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: sys.exit(0))
        if not self._former:  # one that has just lost the database waits for it, and a new one names the fault
            self._require_fit()
            residence.move_in(self._home, self._settings)
        self._answers = StandbyAnswers(self._port.tcp, self._port.tls, lambda: self._situation)
        term = self._wait_to_lead(ready)
        try:
            yield term
        finally:
            term.end()

    def hand_over_port(self) -> None:
        self._answers.stop()

    def _require_fit(self) -> None:
        """A standby that its settings would keep from leading must not pass for one."""
        checked_places(self._home, self._settings)
        foresight.require_same_backend(self._home, self._settings)

    def _wait_to_lead(self, ready: Callable[[], None]) -> Term:
        self._lease.show_as_standby(self._own.name)
        seen, since = None, now()
        while True:
            try:
                if (tenure := self._lease.tenure()) != seen:
                    seen, since = tenure, now()
                    self.ahead.drop()
                if term := self._try_to_lead(tenure, now() - since):
                    return term
                if tenure and now() > since + SILENCE * tenure.seconds and not self.ahead.is_tried:
                    self._read_ahead()
                situation = f"The leader is {tenure.name}, at {tenure.url}." if tenure else self._vacancy()
            except StorageFailure as failure:
                seen, situation = None, str(failure)  # after a restart of the database, the leader gets its time anew
            if situation != self._situation:
                self._situation = situation
                log.info("Standing by at %s. %s", self._port.url, situation)
                ready()
            with suppress(ChildProcessError):
                os.waitpid(-1, os.WNOHANG)  # the children of its time as the leader
            time.sleep(LOOK * self._own.seconds)

    def _read_ahead(self) -> None:
        engine = connect(str(self._settings.database))
        with lasting():
            self.ahead.read(engine)
        engine.dispose()

    def _vacancy(self) -> str:
        return "No server leads yet." if self._home.leader() else "A server without failover must stop first."

    def _try_to_lead(self, tenure: Tenure | None, unchanged_for: float) -> Term | None:
        """The local backend's servers are on one machine, where the lock shows at once that the last one is gone."""
        is_free = not tenure or tenure.holder in (self._own.holder, self._former) or unchanged_for > tenure.seconds
        if self._settings.kubernetes and not is_free:
            return None
        lock = home_lock.grab(self._home.server_lock)
        if lock is None and not (self._settings.kubernetes and self._home.leader()):
            return None
        try:
            residence.claim(self._lease, self._home, self._settings)
            began = now()
            if not self._lease.take(self._own):
                return None
            self._lease.oust()
            self._lease.show_as_standby(None)
            if now() > began + STEP_DOWN / 2 * self._own.seconds:  # too late to count on. The next look finds it ours
                return None
            term = Term(self._lease, self._own, began, self._fuse, self._start_over)
            if lock is None:
                home_lock.seize(self._home, self._manner)
            else:
                home_lock.sign(lock, self._manner)
            lock = None
        finally:
            if lock is not None:
                os.close(lock)
        self._situation = "It is taking over."
        if tenure and tenure.holder not in (self._own.holder, self._former):
            log.warning("Taking over from %s, which has died, frozen or lost the database", tenure.name)
        return term

    def _start_over(self, why: str) -> NoReturn:
        """An exec ends every thread and connection at one stroke, as a crash does, and keeps the pid."""
        try:
            os.chdir(self._folder)
            resource.setrlimit(resource.RLIMIT_NOFILE, self._files)
            os.execve(sys.executable, sys.orig_argv, os.environ | {_FORMER: f"{self._own.holder} {why}"})
        finally:
            os._exit(1)
