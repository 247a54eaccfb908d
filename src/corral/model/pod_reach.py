"""The fields of a pod that reach beyond it in a cluster, where all users' pods share one namespace."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from corral.model.pods import Pod

OWN_KINDS = ("persistentVolumeClaim", "emptyDir", "hostPath", "secret", "configMap", "downwardAPI", "projected")
CLUSTER_PROJECTIONS = ("serviceAccountToken", "clusterTrustBundle", "podCertificate")
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")


def template_of(pod: Pod | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its metadata and its spec."""
    template = json.loads(pod.template) if pod and pod.template else {}
    return template.get("metadata") or {}, template.get("spec") or {}


def foreign_kind(volume: Mapping[str, Any]) -> str | None:
    return next((kind for kind in volume if kind not in ("name", *OWN_KINDS)), None)


def for_admins(pod: Pod) -> list[str]:
    """Those that name something of the cluster which Corral cannot tell to be the user's own."""
    return list(dict.fromkeys(_for_admins(template_of(pod)[1])))


def left_out(pod: Pod) -> list[str]:
    """Those that only an admin's pod keeps. A label, for one, could draw the traffic of another's Service."""
    metadata, spec = template_of(pod)
    names = [key for key in ("priorityClassName", "automountServiceAccountToken", "subdomain") if spec.get(key)]
    names += (key for key in ("podAffinity", "podAntiAffinity") if key in spec.get("affinity", ()))
    names += (key for key in ("topologySpreadConstraints", "readinessGates") if spec.get(key))
    return names + ["annotations"] * bool(metadata.get("annotations"))


def _for_admins(spec: Mapping[str, Any]) -> Iterator[str]:
    yield from (key for key in ("resourceClaims", "schedulingGates") if spec.get(key))
    if spec.get("runtimeClassName") not in (None, "", "nvidia"):
        yield "runtimeClassName"
    for volume in spec.get("volumes", ()):
        if kind := foreign_kind(volume):
            yield f"a volume of the type {kind}"
        for source in volume.get("projected", {}).get("sources", ()):
            yield from (key for key in CLUSTER_PROJECTIONS if key in source)
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        if container.get("volumeDevices"):
            yield "volumeDevices"
        handlers = [*(container.get(key) for key in _PROBES), *container.get("lifecycle", {}).values()]
        actions = (action for one in handlers if isinstance(one, dict) for action in one.values())
        if any(isinstance(action, dict) and action.get("host") for action in actions):  # the kubelet would call it
            yield "the host of a probe or a hook"
