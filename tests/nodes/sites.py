"""A Corral whose backend is Kubernetes, with a fresh namespace and nodes of its own on a shared control plane."""

import json
from contextlib import ExitStack

from tests.harness import Site, until
from tests.nodes.api import path
from tests.nodes.paper import PaperNodes
from tests.nodes.working import WorkingNodes

QUEUES = """
queues:
  normal: {default: true}
  short: {default_time: 10m, max_time: 1h}
stop_grace: 1s
"""
KINDS = ("jobs", "pods", "services", "secrets", "configmaps", "persistentvolumeclaims")


class ClusterSite(Site):
    """Nodes `a` and `b` have 8 CPUs, 64Gi and 4 V100s. An owner sees all nodes, so only one may be open at a time.

    `nodes` is "working", "paper", or what the caller has made and will close. `kubernetes` adds to that section of the
    settings, and `quota` is the `hard` of a ResourceQuota. A tenant has the role `edit` in the namespace.
    """

    def __init__(self, root, plane, mode="owner", nodes="working", settings=QUEUES, kubernetes=None, quota=None):
        self.plane, self.mode, self.nodes, self._closing = plane, mode, nodes, ExitStack()
        plane.start_controller_manager()
        plane.start_scheduler()
        made = plane.namespace(tenant=mode == "tenant")
        self.namespace, self.kubeconfig = made.name, made.kubeconfig
        if isinstance(nodes, str):
            self.nodes = {"working": WorkingNodes, "paper": PaperNodes}[nodes](plane)
            self._closing.callback(self.nodes.close)
            self.nodes.add("a", "b", gpus=4)
        self._closing.callback(self._empty_namespace)
        if quota:
            self._set_quota(quota)
        section = {"kubeconfig": str(made.kubeconfig), "mode": mode, **(kubernetes or {})}
        super().__init__(root, f"backend: kubernetes\nkubernetes: {json.dumps(section)}\n{settings}")

    def kubectl(self, *words, input=None):
        """As an admin, in the namespace."""
        return self.plane.out(f"--namespace={self.namespace}", *words, input=input)

    def objects(self, kind, selector=None):
        return self.plane.api("GET", path(kind, self.namespace) + f"?labelSelector={selector or ''}")["items"]

    def pods(self, count=1):
        """Once so many are bound to nodes, and not being deleted."""

        def bound():
            pods = [pod for pod in self.objects("pods") if "deletionTimestamp" not in pod["metadata"]]
            return len(pods := [pod for pod in pods if "nodeName" in pod["spec"]]) >= count and pods

        return until(bound)

    def leftovers(self):
        found = ((kind, item["metadata"]["name"]) for kind in KINDS for item in self.objects(kind))
        return [f"{kind}/{name}" for kind, name in found if name != "kube-root-ca.crt"]

    def close(self):
        with self._closing:
            super().close()

    def _set_quota(self, hard):
        self.plane.api(
            "POST", path("resourcequotas", self.namespace), {"metadata": {"name": "all"}, "spec": {"hard": hard}}
        )
        until(lambda: self.objects("resourcequotas")[0]["status"].get("used"))

    def _empty_namespace(self):
        """What waits in it would land on the next test's nodes. This costs far less than to delete the namespace."""
        at_once = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        for kind in ("jobs", "pods", "persistentvolumeclaims"):
            self.plane.api("DELETE", path(kind, self.namespace), at_once)
