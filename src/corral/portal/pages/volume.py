"""The files of a volume. Uploads go from `uploading.js` straight to the native API."""

import asyncio
import hmac
import json
import time
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from corral.api.answers import as_error
from corral.api.downloads import Download, headers_for, wanted_range
from corral.api.gate import Calling
from corral.api.volume_file_routes import Where, path_in_query
from corral.model.errors import Conflict, Forbidden, NotFound, Refusal, StorageFailure, quoted
from corral.model.volumes import Entry, Item, Parts, parse_inner_path
from corral.portal.forms import Form, done
from corral.portal.frame import Portal
from corral.service.volume_files import VolumeFiles

PAGE = 100
TICKET_SECONDS = 12 * 3600  # long enough for a browser to resume a download


async def _after(request: Request) -> Parts:
    return path_in_query(request, "after")


def add_pages(router: APIRouter, portal: Portal) -> None:
    service = portal.services.volumes

    @router.get("/storage/{volume}")
    async def folder_page(
        request: Request,
        caller: Calling,
        volume: str,
        path: Where,
        after: Annotated[Parts, Depends(_after)],
        listed: bool = False,
    ) -> Response:
        """A claim may take a minute to open, so its page comes first, and then asks to be `listed`."""
        found, writes = service.volumes.grant(caller, volume)
        far, status = bool(service.volumes.cluster), 200
        entries, last, fault = None, None, None
        if listed or not far:
            try:
                entries, last = await _listing(service.files(caller, volume), path, after)
            except (Refusal, StorageFailure) as failure:
                fault, status = str(failure), as_error(failure).status_code
        return portal.page(
            request,
            "storage/folder.html",
            status,
            volume=volume,
            writes=writes,
            notice=await asyncio.to_thread(service.volumes.notice, found),
            far=far,
            parts=path,
            after="/".join(after),
            entries=entries,
            following=last and "/".join(last),
            fault=fault,
            legible=_legible,
        )

    @router.post("/storage/{volume}/folder")
    async def make_folder(caller: Calling, volume: str, path: Where, form: Form) -> Response:
        files, folder = service.files(caller, volume), _named(path, form.text("name"))
        try:
            await files.stat(folder)
        except NotFound:
            await files.put([Item(folder, "folder")])
            return done(f"The folder {_legible(folder[-1])} is made.")
        raise Conflict(f"{quoted(folder[-1])} exists already. Choose another name.")

    @router.post("/storage/{volume}/rename")
    async def rename(caller: Calling, volume: str, path: Where, form: Form) -> Response:
        is_unchanged = path and form.raw("name") == _legible(path[-1])
        target = path if is_unchanged else _named(path[:-1], form.text("name"))
        await service.files(caller, volume).move(path, target, overwrite=False)
        return done(f"It is now called {_legible(target[-1])}.")

    @router.post("/storage/{volume}/remove")
    async def remove(caller: Calling, volume: str, path: Where) -> Response:
        await service.files(caller, volume).remove(path, recursive=True)
        return done(f"{_legible(path[-1])} is deleted.")

    def seal(user: str, volume: str, path: Parts, until: int) -> str:
        key = f"download/{portal.services.credentials.owner_token}".encode()
        return hmac.new(key, json.dumps([user, volume, path, until]).encode(), "sha256").hexdigest()

    @router.post("/storage/{volume}/download")
    async def begin_download(caller: Calling, volume: str, path: Where) -> Response:
        """A file may hold secrets, so the cookie alone does not get it. This gives the ticket for one file."""
        if (await service.files(caller, volume).stat(path, follow=True)).kind != "file":
            raise Conflict(f"{quoted('/'.join(path))} is no file. To fetch a folder, use: corral volume get")
        until = int(time.time()) + TICKET_SECONDS
        ticket = seal(caller.name, volume, path, until)
        return done(go=portal.link("/storage", volume, "download", path="/".join(path), until=until, ticket=ticket))

    @router.get("/storage/{volume}/download")
    async def download(
        request: Request, caller: Calling, volume: str, path: Where, until: int = 0, ticket: str = ""
    ) -> Response:
        files, sealed = service.files(caller, volume), seal(caller.name, volume, path, until)
        if until < time.time() or not hmac.compare_digest(ticket.encode(), sealed.encode()):
            raise Forbidden("This link to a download has run out, or is somebody else's. Find the file in Storage.")
        reading = await files.open(path, None)
        start, end = wanted_range(reading.entry, request.headers, 0, None)
        headers = headers_for(reading.entry, start, end)
        return Download(files.chunks(reading, start, end), 206 if "Content-Range" in headers else 200, headers)


async def _listing(files: VolumeFiles, path: Parts, after: Parts) -> tuple[list[Entry], Parts | None]:
    """A file, such as a link may lead to, is listed by itself."""
    try:
        return await files.entries(path, after, PAGE, deep=False)
    except Conflict:
        if not path or (entry := await files.stat(path, follow=True)).kind == "folder":
            raise
        return [entry], None


def _named(folder: Parts, name: str) -> Parts:
    if name in ("", ".", "..") or "/" in name:
        raise Refusal(f"{quoted(name)} cannot name a file or a folder. Give a name without a slash.")
    return parse_inner_path("/".join((*folder, name)))


def _legible(name: str) -> str:
    """With escapes for bytes that are not UTF-8, and for characters that would hide or turn the others."""
    text = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
