"""A personal server has one user, so these call a real server's use cases as several."""

import asyncio
import resource
from contextlib import closing
from pathlib import Path

import pytest

from corral.app.assembly import assemble
from corral.config import Settings
from corral.model.access import Visit
from corral.model.errors import Forbidden
from corral.model.events import Stop
from corral.model.spec import Origin
from corral.service.admission import Submission
from corral.service.callers import Caller
from corral.service.options import Options
from corral.store.database import open_database
from corral.store.writer import Writer
from corral.wire.home import Home

ADA, EVE, ADMIN = Caller("ada", False), Caller("eve", False), Caller("root", True)


async def visits(services):
    access, jobs = services.access, services.jobs
    await services.belongings.set_secret(ADA, "TOKEN", "hers", None, None)
    await services.belongings.set_secret(EVE, "TOKEN", "other", None, None)
    options = Options(debug=True, interactive=True, secrets=["TOKEN"])
    await jobs.submit(ADA, Submission(Origin("/"), command=("false",), options=options), None)
    await jobs.wait("1", 60)
    for way_in in (
        access.target(EVE, "1", None),
        access.visit(EVE, "1", None, Visit(("true",))),
        access.attach(EVE, "1", 0),
        access.connect(EVE, "1", None, 1),
        jobs.change_hold(EVE, "1", "1s"),
    ):
        with pytest.raises(Forbidden, match="belongs to ada"):
            await way_in
    for caller in (ADA, ADMIN):
        with closing(await access.visit(caller, "1", None, Visit(line="echo $TOKEN"))) as channel:
            assert ((await channel.read()).data, await channel.wait()) == (b"hers\n", 0)


async def serve(services):
    control = services.jobs.control
    await control.recover()
    looping = asyncio.create_task(control.run())
    try:
        await visits(services)
    finally:
        await services.jobs.command(["1"], Stop)
        await services.jobs.wait("1", 60)
        control.stop()
        await looping
        await services.jobs.backend.close()


def test_only_the_owner_and_admins_get_in(tmp_path, request):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    request.addfinalizer(lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits))
    home, settings = Home(tmp_path), Settings(container_engine="none", cgroup="none")
    engine = open_database(Path(home.database))
    with closing(Writer(engine)) as writer:
        asyncio.run(serve(assemble(home, settings, engine, writer, list)))
    engine.dispose()
