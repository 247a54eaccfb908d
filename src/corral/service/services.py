"""All the use cases, as the edges of the server get them."""

from dataclasses import dataclass

from corral.service.access import AccessService
from corral.service.alterations import AlterationService
from corral.service.belongings import BelongingsService
from corral.service.cluster import ClusterService
from corral.service.jobs import JobService
from corral.service.output import OutputService
from corral.service.thresholds import ThresholdWatch


@dataclass(frozen=True, slots=True)
class Services:
    jobs: JobService
    output: OutputService
    cluster: ClusterService
    access: AccessService
    belongings: BelongingsService
    alterations: AlterationService
    thresholds: ThresholdWatch
