"""Raises an alert while the backend's cluster is out of reach. Its nodes look as they last did meanwhile."""

import asyncio
from dataclasses import dataclass

from corral.backends.protocol import Backend
from corral.config import Settings
from corral.model.alerts import AlertKind, Trouble
from corral.service.alerts import AlertService

LOOKS = 6  # in a row, since a restart of the API server is worth no message


@dataclass(frozen=True, slots=True)
class ReachWatch:
    backend: Backend
    settings: Settings
    alerts: AlertService

    async def run(self) -> None:
        if (cluster := self.settings.kubernetes) is None:
            return self.alerts.settle(AlertKind.CLUSTER, ())  # the site may have had one
        missed = 0
        while True:
            await asyncio.sleep(self.settings.alerts.every)
            missed = missed + 1 if (why := self.backend.outage) else 0
            if not missed:
                self.alerts.settle(AlertKind.CLUSTER, ())
            elif missed >= LOOKS:
                detail = f"Why: {why}.\nJobs that run go on, and none starts. Nodes are shown as they were last seen."
                tells = not cluster.is_tenant  # a tenant's server is often a laptop that is merely offline
                title = "Kubernetes is out of reach"
                self.alerts.report(Trouble(AlertKind.CLUSTER, "api", title, detail, tells_admins=tells))
