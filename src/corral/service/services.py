"""All the use cases, as the edges of the server get them."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass

from corral.service.access import AccessService
from corral.service.accounting import AccountingService
from corral.service.alerts import AlertService
from corral.service.alterations import AlterationService
from corral.service.belongings import BelongingsService
from corral.service.browsers import BrowserService
from corral.service.browsing import Browsing
from corral.service.catalogue import CatalogueService
from corral.service.cleaning import CleaningService
from corral.service.cluster import ClusterService
from corral.service.credentials import CredentialService
from corral.service.disk_watch import DiskWatch
from corral.service.gpus import GpuService
from corral.service.idle_jobs import IdleWatch
from corral.service.jobs import JobService
from corral.service.manifests import ManifestService
from corral.service.meters import MeterService
from corral.service.monitoring import MonitoringService
from corral.service.occupancy import OccupancyService
from corral.service.output import OutputService
from corral.service.people import PeopleService
from corral.service.reach_watch import ReachWatch
from corral.service.sign_on import SignOnService
from corral.service.snapshots import Snapshots
from corral.service.ssh_keys import SshKeyService
from corral.service.thresholds import ThresholdWatch
from corral.service.volume_use import VolumeService


@dataclass(frozen=True, slots=True)
class Services:
    jobs: JobService
    output: OutputService
    cluster: ClusterService
    access: AccessService
    belongings: BelongingsService
    alterations: AlterationService
    thresholds: ThresholdWatch
    people: PeopleService
    credentials: CredentialService
    sign_on: SignOnService
    browsers: BrowserService
    ssh_keys: SshKeyService
    volumes: VolumeService
    snapshots: Snapshots
    catalogue: CatalogueService
    manifests: ManifestService
    meters: MeterService
    occupancy: OccupancyService
    accounting: AccountingService
    browsing: Browsing
    alerts: AlertService
    gpus: GpuService
    idle_jobs: IdleWatch
    monitoring: MonitoringService
    cleaning: CleaningService
    disks: DiskWatch
    reach: ReachWatch | None = None

    @property
    def watches(self) -> list[Callable[[], Coroutine[None, None, None]]]:
        """What runs beside the control loop."""
        watchers = (self.thresholds, self.meters, self.alerts, self.disks, self.cleaning, self.gpus, self.idle_jobs)
        return [one.run for one in (*watchers, self.reach) if one]
