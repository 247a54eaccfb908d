"""A custom resource stands in for metrics-server, so the API server's own paths, selectors and rights apply."""

import asyncio
from contextlib import suppress
from urllib.error import HTTPError

from corral.backends.kubernetes.link.connection import Connection
from corral.backends.kubernetes.metering import GROUP, Meter
from corral.backends.kubernetes.names import TASK, Names
from corral.config.kubernetes import KubernetesSection
from corral.model.job import JobId, TaskKey
from corral.model.use import Gauge, Use
from tests.control_plane import rule
from tests.harness import until

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
ANYTHING = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
DEFINITION = {
    "metadata": {"name": f"pods.{GROUP}", "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
    "spec": {
        "group": GROUP,
        "scope": "Namespaced",
        "names": {"plural": "pods", "singular": "podmetrics", "kind": "PodMetrics"},
        "versions": [{"name": "v1beta1", "served": True, "storage": True, "schema": ANYTHING}],
    },
}
NAMES, KEY = Names("ours"), TaskKey(JobId(1), 1, "main", 0)


def publish(plane, namespace, name, labels, *usages):
    containers = [{"name": f"c{at}", "usage": {"cpu": cpu, "memory": size}} for at, (cpu, size) in enumerate(usages)]
    body = {"apiVersion": f"{GROUP}/v1beta1", "kind": "PodMetrics", "metadata": {"name": name, "labels": labels}}
    with suppress(HTTPError):  # until the definition is established
        return plane.api(
            "POST", f"/apis/{GROUP}/v1beta1/namespaces/{namespace}/pods", body | {"containers": containers}
        )


def test_pods_are_measured_where_the_cluster_tells_and_otherwise_the_lack_is_named(control_plane, tmp_path):
    made = control_plane.namespace(tenant=True)

    async def look():
        connection = Connection(KubernetesSection(kubeconfig=str(made.kubeconfig)), str(tmp_path))
        await connection.open()
        meter = Meter(connection, NAMES)
        found = await meter.measure({"good": KEY, "odd": None, "foreign": None})
        await connection.close()
        assert connection.fault is None
        return found.uses or meter.unmeasured[Gauge.CPUS]

    assert "may not list" in asyncio.run(look())
    control_plane.grant(made.name, "tenant", [rule("pods", "list", group=GROUP)])
    assert "install metrics-server" in asyncio.run(look())
    control_plane.api("POST", DEFINITIONS, DEFINITION)
    try:
        ours = NAMES.labels | {TASK: "x"}
        until(lambda: publish(control_plane, made.name, "good", ours, ("1250000000n", "2048Ki"), ("250m", "1Mi")))
        assert publish(control_plane, made.name, "odd", ours, ("many", "1Mi"))
        assert publish(control_plane, made.name, "foreign", {}, ("1", "1Mi"))
        assert asyncio.run(look()) == {KEY: Use(1.5, 3 * 2**20)}
    finally:
        control_plane.api("DELETE", f"{DEFINITIONS}/pods.{GROUP}")
