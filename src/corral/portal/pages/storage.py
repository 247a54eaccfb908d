"""The volumes that one may use, and an admin's say over them. Their files are in `volume`."""

from fastapi import APIRouter, Request, Response

from corral.api.gate import Calling
from corral.model.errors import Conflict
from corral.portal.forms import Fields, Form, done
from corral.portal.frame import Portal


def add_pages(router: APIRouter, portal: Portal) -> None:
    service = portal.services.volumes

    @router.get("/storage")
    async def volumes_page(request: Request, caller: Calling) -> Response:
        usable, in_claims = service.volumes.usable(caller), bool(service.volumes.cluster)
        return portal.page(request, "storage/volumes.html", volumes=usable, in_claims=in_claims)

    @router.post("/storage")
    async def create_volume(caller: Calling, form: Form) -> Response:
        path, size, claim = (form.text(name) or None for name in ("path", "size", "claim"))
        volume = await service.create(caller, form.text("name"), *_members(form), path, size, claim)
        return done(f"The volume {volume.name} is created.")

    @router.post("/storage/{volume}/members")
    async def set_members(caller: Calling, volume: str, form: Form) -> Response:
        await service.change(caller, volume, *_members(form))
        return done(f"The members of {volume} are saved.")

    @router.post("/storage/{volume}/delete")
    async def delete_volume(caller: Calling, volume: str, form: Form) -> Response:
        try:
            await service.delete(caller, volume, "with_files" in form)
        except Conflict as conflict:
            raise Conflict(str(conflict).replace("add --force", "tick the box")) from None
        return done(f"The volume {volume} is deleted.")


def _members(form: Fields) -> tuple[list[str], list[str]]:
    return form.raw("readers").replace(",", " ").split(), form.raw("writers").replace(",", " ").split()
