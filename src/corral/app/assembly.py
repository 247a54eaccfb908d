"""Builds the parts of a server and connects them."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Engine

from corral.backends.local.backend import LocalBackend
from corral.backends.local.machine import local_nodes
from corral.config import Settings
from corral.service.access import AccessService
from corral.service.addresses import Addresses
from corral.service.admission import Admission
from corral.service.alterations import AlterationService
from corral.service.belongings import BelongingsService
from corral.service.cluster import ClusterService
from corral.service.control import Control
from corral.service.directory import Directory
from corral.service.explanations import Explanations
from corral.service.holdings import Holdings
from corral.service.inquests import Inquests
from corral.service.jobs import JobService
from corral.service.launches import Launches
from corral.service.ledger import Ledger
from corral.service.outbox import Outbox
from corral.service.output import OutputService
from corral.service.services import Services
from corral.service.site import Site
from corral.service.thresholds import ThresholdWatch
from corral.storage.logs import LogFiles
from corral.store.reader import Reader
from corral.store.writer import Writer
from corral.wire import lsf_conf
from corral.wire.home import INSIDE_JOB, Home


def assemble(
    home: Home, settings: Settings, engine: Engine, writer: Writer, notices: Callable[[], list[str]]
) -> Services:
    reader = Reader(engine)
    logs = LogFiles(Path(home.logs, writer.installation[:8]))  # a new database counts its jobs from 1 again
    backend = LocalBackend(Path(home.tasks), writer.installation, local_nodes(settings.nodes), settings)
    site = Site(settings, backend.nodes, reader.adjustments(), reader.usage())
    ledger = Ledger(Holdings(site.scheduler, backend), reader.job, reader.unfinished(), writer.last_job)
    launches = Launches(reader, logs, settings.stop_grace, {INSIDE_JOB: home.path}, _lsf_folder(home, settings))
    addresses = Addresses(settings.notifications)
    outbox = Outbox(reader, addresses)
    control = Control(
        ledger, site, writer, backend, launches, Inquests(logs, launches, backend, settings.diagnosis), outbox
    )
    directory = Directory(reader, ledger)
    admission = Admission(site, backend, directory, reader, addresses)
    explanations = Explanations(control, site, directory)
    jobs = JobService(control, directory, admission, explanations, site, backend, reader, notices)
    return Services(
        jobs,
        OutputService(control, directory, reader, logs),
        ClusterService(control, site),
        AccessService(control, directory, backend, logs),
        BelongingsService(control, reader, addresses, outbox),
        AlterationService(jobs),
        ThresholdWatch(control, site, backend),
    )


def _lsf_folder(home: Home, settings: Settings) -> str:
    """Clients of LSF read the unit of memory there. A full disk must not keep the server from starting."""
    path = Path(home.path, "lsf", "lsf.conf")
    text = lsf_conf.text(lsf_conf.settings(settings.lsf.memory_unit, settings.lsf.memory_per))
    with suppress(OSError):
        if not path.exists() or path.read_text(errors="replace") != text:
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
    return str(path.parent)
