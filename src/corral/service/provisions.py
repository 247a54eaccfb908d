"""What a job needs beside its command: an account, volumes and code. Checked at submit, and at each launch."""

from dataclasses import dataclass

from corral.model.spec import JobSpec
from corral.service import rights
from corral.service.callers import Caller
from corral.service.in_pods import InPods
from corral.service.locations import Locations
from corral.service.pods import Pods
from corral.service.roster import Roster
from corral.service.snapshots import Snapshots
from corral.service.volumes import Volumes


@dataclass(frozen=True, slots=True)
class Provisions:
    roster: Roster
    volumes: Volumes
    snapshots: Snapshots
    locations: Locations
    pods: Pods
    in_pods: InPods | None = None

    def settle(self, caller: Caller, spec: JobSpec) -> tuple[JobSpec, list[str]]:
        """The job as it will be stored, and warnings. It may block."""
        warnings: list[str] = []
        if self.in_pods:
            spec, warnings = self.in_pods.settle(caller, spec)
        elif not caller.account:
            spec = rights.confined(spec, caller.name)
        for part in (self.locations, self.pods, self.volumes, self.snapshots):
            spec, more = part.settle(caller, spec)
            warnings += more
        return spec, warnings
