"""The route behind `corral top`."""

import asyncio
import time

from fastapi import APIRouter, Response

from corral.api.answers import answer, schema_of
from corral.api.cluster_routes import node_view, queue_view
from corral.api.gate import Calling
from corral.api.views import timestamp
from corral.model.quantities import MIB, cpu_count
from corral.service.occupancy import Seat
from corral.service.services import Services
from corral.wire.overview import Overview, SeatedTask


def add_overview_route(router: APIRouter, services: Services) -> None:
    @router.get("/overview", response_model=schema_of(Overview))
    async def overview(caller: Calling) -> Response:
        """The nodes, the queues, and every task that holds resources, with what it uses now."""
        now, queues = time.time(), services.cluster.queues(departed=True)
        alerts = [alert.trouble.title for alert in services.alerts.listing(caller)]
        floors = await services.occupancy.floors(caller)

        def reply() -> Response:
            nodes = [node_view(floor.use) for floor in floors]
            tasks = [_task(floor.node.name, seat) for floor in floors for seat in floor.seats]
            shown = list(map(queue_view, queues))
            return answer(Overview(at=timestamp(now), nodes=nodes, queues=shown, tasks=tasks, alerts=alerts))

        return await asyncio.to_thread(reply)


def _task(node: str, seat: Seat) -> SeatedTask:
    job, use = seat.job, seat.use
    return SeatedTask(
        job=str(job.id),
        task=seat.key.label,
        name=job.name,
        user=job.user,
        queue=job.queue,
        state=job.state.value,
        node=node,
        host=seat.host or node,
        placed_at=timestamp(seat.placed_at),
        gpus=list(seat.gpus),
        cpus=cpu_count(seat.amount.millicpus),
        memory_mb=seat.amount.memory // MIB,
        gpu_percent=list(seat.gpu_use) or None,
        used_cpus=None if use.cpus is None else round(use.cpus, 2),
        used_memory_mb=None if use.memory is None else use.memory // MIB,
        idle=seat.idle,
    )
