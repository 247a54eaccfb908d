"""What an object says, apart from how it is spelt and from what a cluster has added to it."""

import hashlib
import json
from typing import Any

from corral.formats.kubernetes.parts import Part
from corral.formats.kubernetes.pods import default_pull_policy
from corral.formats.kubernetes.workloads import BACKOFF_LIMIT
from corral.model.pods import Bundle

USER, JOB, SEAL = "corral/user", "corral/job", "corral/seal"  # annotations that `corral get` adds
_JOB_LABELS = ("controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name")
# The first holds the whole object once more, with a Secret's values.
_ANNOTATIONS = ("kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision")
_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{taint}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for taint in ("not-ready", "unreachable")
]
_ROLLING = {"maxSurge": "25%", "maxUnavailable": "25%"}


def drop_additions(manifest: Part) -> None:
    """Take out what a cluster adds. It appends to lists, so the items that stay keep their places."""
    spec, metadata = manifest.part("spec"), manifest.part("metadata")
    template = spec.part("template") if "template" in spec else manifest
    if USER in metadata.part("annotations"):
        _drop(spec, "volumeName")
    _drop(metadata.part("annotations"), *_ANNOTATIONS, USER, JOB, SEAL)
    labels = template.part("metadata", "labels")
    if manifest.text("kind") == "Job" and any(key.endswith("controller-uid") for key in labels.values):
        # A Job without labels is given those of its template.
        if metadata.part("labels").values == labels.values:
            _drop(metadata, "labels")
        _drop(labels, *_JOB_LABELS)
    if (strategy := spec.part("strategy")).values.get("rollingUpdate") == _ROLLING:
        _drop(strategy, "rollingUpdate")
    pod = template.part("spec")
    while pod.values.get("tolerations") and pod.values["tolerations"][-1] in _TOLERATIONS:
        pod.values["tolerations"].pop()
    for volume in pod.parts("volumes")[-1:]:
        if (name := volume.text("name")).startswith("kube-api-access-") and "projected" in volume:
            pod.values["volumes"].pop()
            for container in (*pod.parts("containers"), *pod.parts("initContainers")):
                mounts = container.values.get("volumeMounts", [])
                mounts[:] = [mount for mount in mounts if mount.get("name") != name]


def _drop(part: Part, *keys: str) -> None:
    for key in keys:
        part.values.pop(key, None)


def digest(manifest: Part, bundle: Bundle | None = None) -> str:
    """The namespace is left out, since a command line may give it as well."""
    copy = Part(manifest.report, (), json.loads(json.dumps(manifest.values)))
    _drop(copy.part("metadata"), "namespace")
    if bundle:
        _drop(copy, "stringData", "binaryData")
        copy.values["data"] = sorted(bundle.data.items())
    spec = copy.part("spec")
    if copy.text("kind") == "Job":
        if "parallelism" not in spec:
            spec.values.setdefault("completions", 1)
        spec.values.setdefault("parallelism", 1)
        spec.values.setdefault("backoffLimit", BACKOFF_LIMIT)
    pod = spec.part("template", "spec") if "template" in spec else spec
    if account := pod.values.pop("serviceAccount", None):
        pod.values.setdefault("serviceAccountName", account)
    for container in (*pod.parts("containers"), *pod.parts("initContainers")):
        container.values.setdefault("imagePullPolicy", default_pull_policy(container.text("image")))
        resources = container.part("resources")
        resources.values["requests"] = resources.part("limits").values | resources.part("requests").values
    return hashlib.sha256(json.dumps(_without_empties(copy.values), sort_keys=True).encode()).hexdigest()


def _without_empties(value: Any) -> Any:
    if isinstance(value, dict):
        entries = ((key, _without_empties(item)) for key, item in value.items())
        return {key: item for key, item in entries if item not in ({}, [])}
    return list(map(_without_empties, value)) if isinstance(value, list) else value
