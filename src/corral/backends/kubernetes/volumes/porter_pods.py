"""What a porter's pod is made of, and what its status means."""

from corral.backends.kubernetes.link.connection import Json
from corral.backends.kubernetes.names import Names
from corral.config.kubernetes import KubernetesSection
from corral.model.errors import Refusal

PORTER = "corral/porter"  # its label
CONTAINER, TOP = "porter", "/claim"
FORSAKEN = 600  # seconds after which it ends by itself, if no program runs in it
LONGEST = 6 * 3600
_NEEDS = {"cpu": "250m", "memory": "256Mi"}
_NOBODY = 65534
_HOPELESS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")

# A program that is started in the pod stays connected to this socket for as long as it runs.
_WAITING = f"""
import signal, socket, sys
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
door = socket.socket(socket.AF_UNIX)
door.bind("\\0" + sys.argv[1])
door.listen()
door.settimeout({FORSAKEN})
try:
    while True:
        door.accept()[0].recv(1)
except OSError:
    pass
"""
_HOLDING = """
import socket, sys, time
held = socket.socket(socket.AF_UNIX)
for _ in range(50):
    if held.connect_ex("\\0" + sys.argv[1]) == 0:
        break
    time.sleep(0.05)
exec(sys.argv[2], {})
"""
_PYTHON = ("python3", "-I", "-S", "-X", "utf8", "-c")  # isolated, or it would import from the claim


def porter_pod(name: str, claim: str, names: Names, settings: KubernetesSection, neighbour: Json | None) -> Json:
    """`neighbour` is the spec of a pod whose node it must share."""
    container = {
        "name": CONTAINER,
        "image": settings.helper_image,
        "command": [*_PYTHON, _WAITING, name],
        "workingDir": TOP,
        "resources": {"requests": _NEEDS, "limits": _NEEDS},
        "volumeMounts": [{"name": "claim", "mountPath": TOP}],
        "securityContext": {"allowPrivilegeEscalation": False, "seccompProfile": {"type": "RuntimeDefault"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    spec: Json = {
        "containers": [container],
        "volumes": [{"name": "claim", "persistentVolumeClaim": {"claimName": claim}}],
        "restartPolicy": "Never",
        "activeDeadlineSeconds": LONGEST,
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
    }
    if neighbour:
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [neighbour["nodeName"]]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        spec |= {"affinity": {"nodeAffinity": required}, "tolerations": neighbour.get("tolerations", [])}
    elif not settings.is_tenant:  # a lab may have no other nodes
        spec["tolerations"] = [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    metadata = {"name": name, "labels": names.labels | {PORTER: "true"}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def unprivileged(pod: Json, is_own_claim: bool) -> Json:
    """For a namespace that allows no root. An fsGroup changes every file, which only Corral's own claims may suffer."""
    (container,) = pod["spec"]["containers"]
    container = container | {"securityContext": container["securityContext"] | {"capabilities": {"drop": ["ALL"]}}}
    context: Json = {"runAsNonRoot": True, "runAsUser": _NOBODY, "runAsGroup": _NOBODY}
    if is_own_claim:
        context |= {"fsGroup": _NOBODY, "fsGroupChangePolicy": "OnRootMismatch"}
    return pod | {"spec": pod["spec"] | {"containers": [container], "securityContext": context}}


def holding(name: str, program: str) -> list[str]:
    """The command that runs the program in the pod of this name, and keeps that from ending meanwhile."""
    return [*_PYTHON, _HOLDING, name, program]


def hindrance(pod: Json | None, claim: str) -> str | None:
    """Why it does not run yet, or None if it does. Raises a `Refusal` if it never will."""
    subject = f"The pod that would reach the claim {claim}"
    if pod is None or pod["metadata"].get("deletionTimestamp"):
        raise Refusal(f"{subject} has been deleted. Try again.")
    status = pod.get("status", {})
    state: Json = next((one.get("state", {}) for one in status.get("containerStatuses", ())), {})
    if "running" in state:
        return None
    facts = state.get("waiting") or state.get("terminated") or {}
    said = ": ".join(filter(None, (facts.get("reason"), " ".join(facts.get("message", "").split())))).rstrip(".")
    if facts.get("reason") in _HOPELESS or "terminated" in state:
        raise Refusal(f"{subject} cannot start: {said}. It needs kubernetes.helper_image to be an image with python3.")
    if status.get("phase") in ("Failed", "Succeeded"):
        raise Refusal(f"{subject} has ended: {status.get('message') or status['phase']}")
    unmet = (one.get("message") for one in status.get("conditions", ()) if one.get("status") == "False")
    return said or next(filter(None, unmet), "no node has taken it up")
