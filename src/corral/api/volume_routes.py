"""The routes for volumes. Those for their files are in `volume_file_routes`."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from corral.api.answers import answer, schema_of
from corral.api.bodies import Body
from corral.api.gate import Calling
from corral.api.volume_file_routes import add_file_routes, add_upload_routes
from corral.model.volumes import Volume
from corral.service.volume_use import VolumeService
from corral.wire import volumes

Members = Annotated[tuple[str, ...], Field(max_length=1000, examples=[["ada", "group:vision"]])]


class NewVolumeBody(Body):
    readers: Members = ()
    writers: Members = ()
    path: str | None = Field(default=None, description="An existing folder of the server's machine.")
    size: str | None = Field(default=None, max_length=100, examples=["500Gi"], description="On Kubernetes.")
    claim: str | None = Field(default=None, description="On Kubernetes, a PersistentVolumeClaim that exists.")


class VolumeBody(Body):
    """`readers` and `writers` replace those before."""

    readers: Members | None = None
    writers: Members | None = None
    add_readers: Members = ()
    add_writers: Members = ()
    remove: Members = ()


def add_volume_routes(router: APIRouter, service: VolumeService) -> None:
    a_volume = schema_of(volumes.Volume)

    async def view(volume: Volume, writes: bool = True) -> volumes.Volume:
        return await asyncio.to_thread(_view, service, volume, writes)

    @router.get("/volumes", response_model=schema_of(list[volumes.Volume]))
    async def list_volumes(caller: Calling) -> Response:
        """Those that the caller may use, their own first."""
        usable = service.volumes.usable(caller)
        return answer(await asyncio.to_thread(lambda: [_view(service, *one) for one in usable]))

    @router.get("/volumes/{volume}", response_model=a_volume)
    async def show_volume(caller: Calling, volume: str) -> Response:
        return answer(await view(*service.volumes.grant(caller, volume)))

    @router.put("/volumes/{volume}", status_code=201, response_model=a_volume)
    async def create_volume(caller: Calling, volume: str, body: NewVolumeBody) -> Response:
        return answer(await view(await service.create(caller, volume, **dict(body))), 201)

    @router.patch("/volumes/{volume}", response_model=a_volume)
    async def change_volume(caller: Calling, volume: str, body: VolumeBody) -> Response:
        return answer(await view(await service.change(caller, volume, **dict(body))))

    @router.delete("/volumes/{volume}", response_model=a_volume)
    async def delete_volume(
        caller: Calling, volume: str, force: Annotated[bool, Query(description="With the files it holds.")] = False
    ) -> Response:
        return answer(await view(await service.delete(caller, volume, force)))

    add_file_routes(router, service)
    add_upload_routes(router, service)


def _view(service: VolumeService, volume: Volume, writes: bool) -> volumes.Volume:
    cluster = service.volumes.cluster
    claim = cluster.claim_of(volume) if cluster and not volume.path else None
    return volumes.Volume(
        name=volume.name,
        access="write" if writes else "read",
        personal=volume.owner is not None,
        readers=list(volume.readers),
        writers=list(volume.writers),
        path=volume.path,
        queue=volume.claim[0] if volume.claim else None,
        claim=claim.name if claim else None,
        borrowed=bool(claim and claim.borrowed),
        notice=service.volumes.notice(volume),
    )
