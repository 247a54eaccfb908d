"""Builds the parts of a server and connects them."""

from collections.abc import Callable
from pathlib import Path

from sqlalchemy import Engine

from corral.backends.local.backend import LocalBackend
from corral.backends.local.machine import local_nodes
from corral.config import Settings
from corral.scheduling.scheduler import Scheduler
from corral.service.admission import Admission
from corral.service.control import Control
from corral.service.directory import Directory
from corral.service.jobs import JobService
from corral.service.launches import Launches
from corral.service.ledger import Ledger
from corral.service.output import OutputService
from corral.storage.logs import LogFiles
from corral.store.reader import Reader
from corral.store.writer import Writer
from corral.wire.home import INSIDE_JOB, Home


def assemble(
    home: Home, settings: Settings, engine: Engine, writer: Writer, notices: Callable[[], list[str]]
) -> tuple[JobService, OutputService]:
    reader = Reader(engine)
    logs = LogFiles(Path(home.logs, writer.installation[:8]))  # a new database counts its jobs from 1 again
    backend = LocalBackend(Path(home.tasks), writer.installation, local_nodes(settings.nodes))
    scheduler = Scheduler(backend.nodes)
    ledger = Ledger(scheduler, backend, reader.job, reader.unfinished(), writer.last_job)
    control = Control(ledger, writer, backend, Launches(reader, logs, settings.stop_grace, {INSIDE_JOB: home.path}))
    directory = Directory(reader, ledger)
    admission = Admission(settings.queues, scheduler, backend, lambda reference: directory.stored(reference).id)
    service = JobService(control, directory, admission, scheduler, backend, reader, notices)
    return service, OutputService(control, directory, reader, logs)
