"""What running pods use, from the cluster's metrics API. That knows of CPUs and memory, and not of GPUs."""

import asyncio
import json
import time
from collections.abc import Mapping
from contextlib import suppress

from corral.backends.kubernetes.link.connection import Connection, Rejected, Unreachable
from corral.backends.kubernetes.names import TASK, Names
from corral.backends.protocol import Measurement
from corral.model.job import TaskKey
from corral.model.quantities import MAX_SIZE, read_quantity
from corral.model.use import Gauge, Use

GROUP = "metrics.k8s.io"
FRESH_FOR = 15.0  # metrics-server usually asks the kubelets this often
ASK_AGAIN, PATIENCE = 60.0, 20.0
_LACKS = {
    403: f"Corral's account may not list pods of {GROUP}. The cluster's admin can grant that.",
    404: f"The cluster has no {GROUP} API. Its admin can install metrics-server.",
}


class Meter:
    def __init__(self, connection: Connection, names: Names) -> None:
        self._connection, self._query = connection, {"labelSelector": f"{names.selector},{TASK}"}
        self.unmeasured: Mapping[Gauge, str] = {}

    async def measure(self, pods: Mapping[str, TaskKey]) -> Measurement:
        """One call for all the pods, which come by their names."""
        if not pods:
            return Measurement({})
        path = f"/apis/{GROUP}/v1beta1/namespaces/{self._connection.namespace}/pods"
        try:  # one try, since a metrics-server that is down says nothing of the cluster
            async with asyncio.timeout(PATIENCE), self._connection.stream(path, self._query) as pieces:
                text = b"".join([piece async for piece in pieces])
        except (Rejected, Unreachable, TimeoutError) as error:
            lack = _LACKS.get(error.status) if isinstance(error, Rejected) else None
            why = lack or f"The cluster's {GROUP} API does not answer."
            self.unmeasured = dict.fromkeys((Gauge.CPUS, Gauge.MEMORY), why)
            return Measurement({}, fresh_for=ASK_AGAIN if lack else FRESH_FOR)
        self.unmeasured = {}
        return await asyncio.to_thread(read_metrics, text, pods)


def read_metrics(text: bytes, pods: Mapping[str, TaskKey]) -> Measurement:
    """A `PodMetricsList`. A pod counts with all its containers, and one with a malformed amount is left out."""
    began, uses = time.thread_time(), {}
    for item in json.loads(text)["items"] or ():
        with suppress(KeyError, TypeError, ValueError):
            if usages := [container["usage"] for container in item["containers"]]:
                cpus, memory = (sum(_amount(usage[kind]) for usage in usages) for kind in ("cpu", "memory"))
                uses[pods[item["metadata"]["name"]]] = Use(cpus, int(memory))
    return Measurement(uses, time.thread_time() - began, FRESH_FOR)


def _amount(quantity: object) -> float:
    if (amount := read_quantity(str(quantity))) is None or not 0 <= amount <= MAX_SIZE:
        raise ValueError(quantity)
    return float(amount)
