"""Who is on an SSH connection, and which task it leads to."""

from dataclasses import dataclass

from corral.model.access import Channel, Visit
from corral.model.job import TaskKey
from corral.service.access import AccessService
from corral.service.callers import Caller


@dataclass(frozen=True, slots=True)
class Guest:
    """The service checks each call anew."""

    access: AccessService
    caller: Caller
    key: TaskKey

    async def visit(self, visit: Visit) -> Channel:
        return await self.access.visit(self.caller, str(self.key.job), self.key.label, visit)

    async def connect(self, host: str, port: int) -> Channel:
        return await self.access.connect(self.caller, str(self.key.job), self.key.label, port, host)
