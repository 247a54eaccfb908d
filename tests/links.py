"""For tests that call a control plane through Corral's own `Connection`."""

import asyncio
import functools
from contextlib import asynccontextmanager

from corral.backends.kubernetes.link.connection import Connection
from corral.config.kubernetes import KubernetesSection


def in_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 120))

    return run


def connection_to(kubeconfig, **settings):
    return Connection(KubernetesSection.model_construct(kubeconfig=kubeconfig and str(kubeconfig), **settings), "/")


@asynccontextmanager
async def connected(kubeconfig, **settings):
    connection = connection_to(kubeconfig, **settings)
    await connection.open()
    try:
        yield connection
    finally:
        await connection.close()


async def eventually(condition):
    async with asyncio.timeout(60):
        while not (result := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return result
