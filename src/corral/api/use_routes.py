"""The route for what a job has used."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from corral.api.answers import answer, schema_of
from corral.api.gate import Calling
from corral.api.job_routes import JobRef
from corral.model.quantities import MIB
from corral.model.use import Curve, Gauge
from corral.service.meters import JobUse, MeterService
from corral.wire import use

_FIELDS = {
    Gauge.CPUS: ("cpus", 1),
    Gauge.MEMORY: ("memory_mb", MIB),
    Gauge.GPUS: ("gpus", 1),
    Gauge.GPU_MEMORY: ("gpu_memory_mb", MIB),
}


def add_use_route(router: APIRouter, meters: MeterService) -> None:
    @router.get("/jobs/{job}/use", response_model=schema_of(use.JobUse))
    async def job_use(
        caller: Calling,
        job: JobRef,
        task: Annotated[str | None, Query(description="ROLE.INDEX, or a whole ROLE. The default is all.")] = None,
        attempt: Annotated[int | None, Query(ge=1, lt=2**31, description="The default is the latest.")] = None,
    ) -> Response:
        """The CPUs, memory and GPUs that its tasks have used over time, and what they asked for."""
        return answer(use_view(await meters.of_job(caller, job, task, attempt)))


def use_view(found: JobUse) -> use.JobUse:
    plot = found.plot
    return use.JobUse(
        attempt=found.attempt,
        task=found.task,
        begins=[round(begin, 3) for begin, _ in plot.stretches],
        ends=[round(end, 3) for _, end in plot.stretches],
        **{name: _curve(plot.curves.get(gauge), unit) for gauge, (name, unit) in _FIELDS.items()},
        unmeasured={_FIELDS[gauge][0]: why for gauge, why in found.unmeasured.items()},
    )


def _curve(curve: Curve | None, unit: int) -> use.Curve | None:
    def scaled(value: float) -> float:
        return round(value / unit, 3)

    if curve is None:
        return None
    return use.Curve(
        mean=scaled(curve.mean),
        peak=scaled(curve.peak),
        means=[value and scaled(value) for value in curve.means],
        peaks=[value and scaled(value) for value in curve.peaks],
        requests=list(map(scaled, curve.requests)),
    )
