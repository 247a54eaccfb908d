"""The requests and limits of a pod's containers. Together they ask for what the scheduler has counted."""

from collections.abc import Sequence

from corral.backends.kubernetes.capacity import amounts
from corral.backends.kubernetes.capacity.amounts import CPU, GPU, MEMORY
from corral.backends.kubernetes.link.connection import Json
from corral.model.spec import Role

DISK = "ephemeral-storage"
_Amounts = dict[str, int]  # CPUs in thousandths


def allot(role: Role, stated: Json, is_tenant: bool) -> dict[str, Json]:
    """By container. `stated` is the spec of a pod, whose first container gets what the others leave of the role's."""
    main, *beside = stated["containers"]
    init = stated.get("initContainers", [])
    others = [*beside, *filter(is_sidecar, init)]
    card = card_of(stated)
    need = {CPU: role.resources.millicpus, MEMORY: role.resources.memory, card: role.resources.gpus}
    found = {}
    for container in (*init, *beside):
        requests, limits = _requests(container), _amounts(container, "limits")
        if container not in others:
            usual = {CPU: need[CPU], MEMORY: need[MEMORY]} if is_tenant and not others else {}  # a quota wants them
            requests = {name: min(amount, need.get(name, amount)) for name, amount in (usual | requests).items()}
            limits = {name: amount for name, amount in limits.items() if name != card}
        found[container["name"]] = _resources(requests, limits, is_tenant)

    requests, limits = _requests(main), _amounts(main, "limits")
    for name, amount in need.items():
        left = max(0, amount - sum(_requests(one).get(name, 0) for one in others))
        if name not in requests or requests[name] > left or not _asks_for(init, name, amount):
            requests[name] = left
    limits.pop(card, None)
    if most_cpus := _amounts(stated, "limits").get(CPU):
        limits.setdefault(CPU, most_cpus)
    for name, most in ((MEMORY, role.most_memory), (DISK, role.disk)):
        if most and not (others and name in limits and limits[name] >= requests.get(name, 0)):
            limits[name] = most
    if DISK in limits:  # the scheduler counts no disk, so a request could keep the pod off the node chosen for it
        requests[DISK] = min(requests.get(DISK, limits[DISK]) if is_tenant else 0, limits[DISK])
    return found | {main["name"]: _resources(requests, limits, is_tenant)}


def card_of(stated: Json) -> str:
    """The resource under which the pod asks for its GPUs."""
    containers = (*stated.get("containers", ()), *stated.get("initContainers", ()))
    asked = (name for one in containers for name, count in _requests(one).items() if count)
    return next((name for name in asked if name.startswith("nvidia.com/")), GPU)


def has_gpus(resources: Json) -> bool:
    return any(name.startswith("nvidia.com/") for name in resources.get("limits", ()))


def gpus_in(container: Json) -> int:
    return sum(count for name, count in _requests(container).items() if name.startswith("nvidia.com/"))


def is_sidecar(init: Json) -> bool:
    return init.get("restartPolicy") == "Always"


def _asks_for(init: Sequence[Json], name: str, amount: int) -> bool:
    """Whether an init container is why the pod needs so much."""
    return any(not is_sidecar(one) and _requests(one).get(name, 0) >= amount for one in init)


def _resources(requests: _Amounts, limits: _Amounts, is_tenant: bool) -> Json:
    equal = {name: amount for name, amount in requests.items() if is_tenant or name not in (CPU, MEMORY, DISK)}
    limits = {name: max(amount, requests.get(name, 0)) for name, amount in (equal | limits).items() if amount}
    requests = {name: amount for name, amount in requests.items() if amount or name in limits}
    sides = {"requests": requests, "limits": limits}
    return {side: {name: _spelt(name, n) for name, n in each.items()} for side, each in sides.items() if each}


def _requests(container: Json) -> _Amounts:
    return _amounts(container, "limits") | _amounts(container, "requests")


def _amounts(owner: Json, side: str) -> _Amounts:
    stated = owner.get("resources", {}).get(side, {})
    return {name: amounts.amount(str(text), 1000 if name == CPU else 1) for name, text in stated.items()}


def _spelt(name: str, amount: int) -> str:
    if name == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    return str(amount) if "/" in name else size(amount)


def size(amount: int) -> str:
    units = (("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))
    return next((f"{amount // unit}{name}" for name, unit in units if amount and not amount % unit), str(amount))
