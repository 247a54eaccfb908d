"""The routes for virtual clusters, which are queues, and for storages, which are volumes."""

from fastapi import Response

from corral.api.gate import Calling
from corral.api.openpai.context import Routes, Serving
from corral.api.openpai.errors import answer
from corral.model.cluster import Node
from corral.model.quantities import MIB
from corral.model.resources import NOTHING, Quota, Resources
from corral.model.spec import DEFAULT_STORAGE
from corral.model.volumes import Volume
from corral.service.cluster import QueueUse
from corral.service.services import Services

queue_route, storage_route = Routes("VirtualCluster"), Routes("Storage")


@queue_route("GET", "/v1/virtual-clusters", "/v2/virtual-clusters")
async def list_virtual_clusters(services: Serving) -> Response:
    return answer({use.queue.name: _virtual_cluster(services, use) for use in services.cluster.queues()})


@queue_route("GET", "/v1/virtual-clusters/{name}", "/v2/virtual-clusters/{name}")
async def show_virtual_cluster(services: Serving, name: str) -> Response:
    return answer(_virtual_cluster(services, services.cluster.queue(services.cluster.site.queue_named(name))))


@queue_route("GET", "/v2/virtual-clusters/{name}/sku-types")
async def sku_types(services: Serving, name: str) -> Response:
    """None, as on an OpenPAI without HiveD: a task gets its resourcePerInstance."""
    services.cluster.queue(services.cluster.site.queue_named(name))
    return answer({})


def _virtual_cluster(services: Services, use: QueueUse) -> dict[str, object]:
    nodes = [node for node in services.cluster.site.nodes if node.takes_jobs]
    whole, queue = sum((node.capacity for node in nodes), NOTHING), use.queue
    if quota := next((node for node in nodes if node.is_quota), None):
        whole = _within(quota, queue.max, use.used)
    most, guaranteed = whole.least(queue.max.ceiling), Resources(*(amount or 0 for amount in queue.guarantee))

    def percent(part: Resources) -> float:
        return round(100 * (part.gpus / whole.gpus if whole.gpus else part.millicpus / (whole.millicpus or 1)), 2)

    return {
        "capacity": percent(guaranteed),
        "maxCapacity": percent(most),
        "usedCapacity": percent(use.used),
        "dedicated": False,
        "resourcesUsed": _amounts(use.used),
        "resourcesGuaranteed": _amounts(guaranteed),
        "resourcesTotal": _amounts(most),
        "numJobs": use.running + use.waiting,
        "numActiveJobs": use.running,
        "numPendingJobs": use.waiting,
        "nodeList": [node.name for node in nodes],
        "status": "RUNNING" if not queue.closed else "DRAINING" if use.running + use.waiting else "STOPPED",
    }


def _within(quota: Node, most: Quota, used: Resources) -> Resources:
    """OpenPAI has no word for "no limit". The real nodes stand for it, or else the queue's maximum or its use."""
    real = sum((node.capacity for node in quota.members), NOTHING)
    choices = zip(quota.limits, real, most, used, strict=False)
    return Resources(*(size or cap or use if limit is None else limit for limit, size, cap, use in choices))


def _amounts(resources: Resources) -> dict[str, int]:
    cpus, gpus = -(-resources.millicpus // 1000), resources.gpus
    return {"cpu": cpus, "vCores": cpus, "memory": resources.memory // MIB, "gpu": gpus, "GPUs": gpus}


@storage_route("GET", "/v2/storages")
async def list_storages(caller: Calling, services: Serving, default: bool = False) -> Response:
    storages = [_storage(services, *usable) for usable in services.volumes.volumes.usable(caller)]
    return answer({"storages": [storage for storage in storages if storage["default"] or not default]})


@storage_route("GET", "/v2/storages/{name}")
async def show_storage(caller: Calling, services: Serving, name: str) -> Response:
    """A client cannot mount it as it would NFS: its files travel by `corral volume`."""
    return answer(_storage(services, *services.volumes.volumes.grant(caller, name)) | {"type": "other", "data": {}})


def _storage(services: Services, volume: Volume, writes: bool) -> dict[str, object]:
    named_default = DEFAULT_STORAGE in services.volumes.volumes.register
    return {
        "name": volume.name,
        "share": volume.owner is None,
        "volumeName": volume.name,
        "default": volume.name == DEFAULT_STORAGE if named_default else volume.owner is not None,
        "readOnly": not writes,
    }
