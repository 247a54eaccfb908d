"""Builds the parts of a server and connects them."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Engine

from corral.app.folders import open_places
from corral.app.foresight import importing_kubernetes, require_same_backend
from corral.app.owner import Owner
from corral.backends.local.backend import LocalBackend
from corral.backends.local.machine import LocalNode, detect_gpus, local_nodes
from corral.backends.protocol import Backend
from corral.config import Settings
from corral.service.access import AccessService
from corral.service.accounting import AccountingService
from corral.service.addresses import Addresses
from corral.service.admission import Admission
from corral.service.alerts import AlertService
from corral.service.alterations import AlterationService
from corral.service.audit import Audit
from corral.service.belongings import BelongingsService
from corral.service.browsers import BrowserService
from corral.service.browsing import Browsing
from corral.service.catalogue import CatalogueService
from corral.service.cleaning import CleaningService
from corral.service.cluster import ClusterService
from corral.service.control import Control
from corral.service.credentials import CredentialService
from corral.service.directory import Directory
from corral.service.disk_watch import DiskWatch
from corral.service.entitlements import Entitlements
from corral.service.explanations import Explanations
from corral.service.gpus import GpuService, book_at_start
from corral.service.holdings import Holdings
from corral.service.idle_jobs import IdleWatch
from corral.service.in_pods import InPods
from corral.service.inquests import Inquests
from corral.service.jobs import JobService
from corral.service.launches import Launches
from corral.service.ledger import Ledger
from corral.service.locations import Locations
from corral.service.manifests import ManifestService
from corral.service.meters import MeterService
from corral.service.monitoring import MonitoringService
from corral.service.objects import Objects
from corral.service.occupancy import OccupancyService
from corral.service.outbox import Outbox
from corral.service.output import OutputService
from corral.service.passwords import Passwords
from corral.service.people import PeopleService
from corral.service.pods import Pods
from corral.service.provisions import Provisions
from corral.service.reach_watch import ReachWatch
from corral.service.registers import Registrar
from corral.service.roster import Roster
from corral.service.services import Services
from corral.service.sign_on import SignOnService
from corral.service.site import Site
from corral.service.snapshots import Snapshots
from corral.service.ssh_keys import SshKeyService
from corral.service.sweeper import Sweeper
from corral.service.thresholds import ThresholdWatch
from corral.service.volume_use import VolumeService
from corral.service.volumes import Volumes
from corral.storage.logs import LogFiles
from corral.storage.samples import SampleFiles
from corral.store.ended import EndedJobs
from corral.store.names import Names
from corral.store.objects import ObjectRows
from corral.store.reader import Reader
from corral.store.writer import Writer
from corral.wire import lsf_conf
from corral.wire.home import INSIDE_JOB, SYSTEM, Home, system_folder

if TYPE_CHECKING:
    from corral.app.term import Term
    from corral.store.read_ahead import ReadAhead


def assemble(
    home: Home,
    owner: Owner,
    settings: Settings,
    engine: Engine,
    writer: Writer,
    notices: Callable[[], list[str]],
    term: "Term | None" = None,
    ahead: "ReadAhead | None" = None,
) -> Services:
    reader = Reader(engine)
    places = open_places(home, settings, writer.installation[:8])  # a new database counts its jobs from 1 again
    folders = {name: Path(path) for name, path in places.folders.items()}
    logs = LogFiles(folders["logs"])
    found = [] if settings.kubernetes else detect_gpus()
    book = book_at_start(reader, found, any(Path(home.tasks).glob("*.sock")), settings.alerts.watch_gpus)
    nodes = local_nodes(settings.nodes, book.cards, found)
    backend = _backend(home, owner, settings, writer.installation, logs, nodes, term)
    site = Site(settings, backend.nodes, reader.adjustments(), reader.usage())
    unfinished = (ahead.take(writer) if ahead else None) or reader.unfinished()
    ledger = Ledger(Holdings(site.scheduler, backend), reader.job, unfinished, writer.last_job)
    audit, passwords = Audit(), Passwords()
    roster = Roster(reader, audit, owner.name)
    volumes = Volumes(reader, roster, folders["volumes"], settings.guest_account, lambda: site.queues, backend.claims)
    snapshots = Snapshots(folders["uploads"], settings.limits)
    objects = Objects(ObjectRows(engine), volumes)
    locations, in_pods = Locations(settings.openpai, volumes), InPods.of(settings)
    provisions = Provisions(roster, volumes, snapshots, locations, Pods(objects, volumes), in_pods)
    marks = {INSIDE_JOB: home.path}
    if owner.machine_wide:
        marks[SYSTEM] = system_folder().path
    launches = Launches(reader, backend, logs, settings.stop_grace, marks, provisions, _lsf_folder(home, settings))
    addresses = Addresses(settings.notifications)
    outbox = Outbox(reader, addresses)
    inquests = Inquests(logs, launches, backend, settings.diagnosis)
    control = Control(ledger, site, writer, backend, launches, inquests, outbox, audit, logs)
    registrar = Registrar(control)
    alerts = AlertService(control, reader, roster, outbox)
    credentials = CredentialService(
        roster, registrar, passwords, settings.limits, owner.token, owner.uid, owner.machine_wide
    )
    directory = Directory(reader, ledger, site.queue_named)
    admission = Admission(site, backend, directory, reader, addresses, provisions)
    explanations = Explanations(control, site, directory, backend)
    jobs = JobService(control, directory, admission, explanations, site, backend, reader, roster, notices, alerts)
    cluster = ClusterService(control, site, roster, objects, registrar)
    volume_use = VolumeService(
        volumes, roster, registrar, settings.limits, control, _private_paths(home, owner, settings)
    )
    meters = MeterService(control, directory, reader, backend, SampleFiles(logs))
    sweeper = Sweeper(control, reader, EndedJobs(engine), logs, snapshots, backend.housekeeper)
    cleaning = CleaningService(control, audit, sweeper, settings.retention)
    return Services(
        jobs,
        OutputService(control, directory, reader, logs),
        cluster,
        AccessService(control, directory, backend, logs),
        BelongingsService(control, reader, addresses, outbox),
        AlterationService(jobs),
        ThresholdWatch(control, site, backend),
        PeopleService(roster, registrar, passwords, control, reader, outbox, Entitlements(cluster, volume_use)),
        credentials,
        SignOnService(settings.oidc, credentials),
        BrowserService(credentials),
        SshKeyService(roster, registrar),
        volume_use,
        snapshots,
        CatalogueService(jobs, registrar, engine),
        ManifestService(jobs, objects, volume_use, cluster),
        meters,
        OccupancyService(cluster, meters),
        AccountingService(engine, ledger, SampleFiles(logs)),
        Browsing(jobs, engine, Names(writer.renamed)),
        alerts,
        GpuService(control, site, roster, alerts, backend.gpus, book),
        IdleWatch(control, site, meters, alerts),
        MonitoringService(cluster, meters, alerts, lambda: backend.outage),
        cleaning,
        DiskWatch(control, backend, alerts, places, settings.disk_alert, cleaning.has_freed),
        ReachWatch(backend, settings, alerts),
    )


def _backend(
    home: Home,
    owner: Owner,
    settings: Settings,
    installation: str,
    logs: LogFiles,
    nodes: list[LocalNode],
    term: "Term | None",
) -> Backend:
    require_same_backend(home, settings)
    if settings.kubernetes is None:
        local = LocalBackend(Path(home.tasks), installation, nodes, settings)
        if owner.machine_wide or os.stat(home.path).st_mode & stat.S_IXOTH:
            local.accounts.open_passage()
        return local
    with importing_kubernetes(home):
        from corral.backends.kubernetes.backend import KubernetesBackend
    cluster = KubernetesBackend(Path(home.path), installation, settings.kubernetes, logs.path)
    if term:
        cluster.lead(term.confirm)
    return cluster


def _private_paths(home: Home, owner: Owner, settings: Settings) -> tuple[str, ...]:
    key = settings.tls.key if settings.tls else None
    system = system_folder().path if owner.machine_wide else None
    return tuple(
        filter(None, (home.path, settings.storage, settings.logs, settings.uploads, settings.scratch, system, key))
    )


def _lsf_folder(home: Home, settings: Settings) -> str:
    """Clients of LSF read the unit of memory there. A full disk must not keep the server from starting."""
    path = Path(home.path, "lsf", "lsf.conf")
    text = lsf_conf.text(lsf_conf.settings(settings.lsf.memory_unit, settings.lsf.memory_per))
    with suppress(OSError):
        if not path.exists() or path.read_text(errors="replace") != text:
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        path.chmod(0o644)  # for the jobs of other accounts
        path.parent.chmod(0o755)
    return str(path.parent)
