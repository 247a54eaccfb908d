"""What would keep the next server from starting, found out while the present one still runs."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from corral.app import traces
from corral.app.tls import context_for
from corral.backends.local import delegation
from corral.config import Settings
from corral.model.errors import Refusal
from corral.wire.addresses import cannot_listen, family_of
from corral.wire.home import Home


def require_same_backend(home: Home, settings: Settings) -> None:
    left, tasks = ("local", traces.claims_in) if settings.kubernetes else ("kubernetes", traces.pods_in)
    if tasks(home):  # they would be taken for lost, and run a second time
        raise Refusal(f"{home.settings}: jobs are still under way with backend: {left}. Go back to it until they end.")


@contextmanager
def importing_kubernetes(home: Home) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise Refusal(
            f"{home.settings}: backend: kubernetes needs the package {error.name}. "
            'Install Corral with its extra, as in: pip install ".[kubernetes]"'
        ) from None


def require_start(home: Home, settings: Settings) -> None:
    """All but the database and the backend, for which `corral doctor` has checks of its own."""
    require_same_backend(home, settings)
    if settings.tls:
        context_for(settings.tls)
    if not settings.failover:  # with which each server may have its own address
        for key, address in (("listen", settings.listen), ("ssh_listen", settings.ssh_listen)):
            if address and (error := _cannot_bind(home, *address)):
                raise Refusal(f"{home.settings}: {key}: {cannot_listen(*address, error)}")


def require_backend(home: Home, settings: Settings, supervised: bool) -> None:
    """It calls no cluster, for a server starts while that is away. A unit may have a KUBECONFIG of its own."""
    if cluster := settings.kubernetes:
        with importing_kubernetes(home):
            from corral.backends.kubernetes.checkup import require_same_place
        if cluster.kubeconfig or not supervised:
            require_same_place(cluster, home.path)
        return
    pid = None if settings.cgroup in ("auto", "none") else server_pid(home)
    if pid and (fault := delegation.fault_of(settings.cgroup.rstrip("/"), f"/proc/{pid}")):
        raise Refusal(f"{home.settings}: the cgroup {settings.cgroup} cannot be used: {fault}.")


def server_pid(home: Home) -> int | None:
    with suppress(IndexError, ValueError):
        if home.answers():
            return int(home.lock_words()[0])
    return None


def _cannot_bind(home: Home, host: str, port: int) -> OSError | None:
    """A port that the present server has will be free."""
    try:
        with socket.socket(family_of(host)) as probe:  # it never listens
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE or not _may_be_own(home, port):
            return error
    return None


def _may_be_own(home: Home, port: int) -> bool:
    if not home.answers():
        return False
    with suppress(psutil.Error):
        if pid := server_pid(home):
            return any(one.laddr and one.laddr.port == port for one in psutil.Process(pid).net_connections("tcp"))
    return True  # it cannot be seen from here
