"""What a pod's status says about its task."""

import re
from dataclasses import dataclass
from datetime import datetime

from corral.backends.kubernetes.link.connection import Json
from corral.backends.kubernetes.tasks.notices import Notice
from corral.backends.kubernetes.wrapper import GaveUp, read_word
from corral.backends.protocol import Hindrance
from corral.model.job import EVICTED, NODE_LOST, Cause, Exit

FRESH = 5.0  # a status has whole seconds, of another clock. One this recent is taken to tell of now
DELETED = "its pod was deleted, and not by Corral"
_NO_PULL = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
_NO_CONTAINER = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_OWN_DISK = re.compile(r"ephemeral local storage usage exceeds|local ephemeral storage limit|Usage of EmptyDir volume")
_PULL_STEPS = re.compile(
    r"(?:rpc error: code = \w+ desc = |ErrImagePull: |(?:Back-off pulling image|failed to pull and unpack image"
    r'|failed to resolve (?:reference|image))(?: "[^"]*")?: )+'
)


@dataclass(frozen=True, slots=True)
class Sight:
    node: str | None = None
    begun: tuple[str, ...] = ()  # the containers that have started, in their order
    started_at: float | None = None  # the last of them
    exit: Exit | None = None
    hindrance: Hindrance | None = None
    hopeless: Exit | None = None  # how the task ends if the hindrance lasts
    disruption: str | None = None  # why the pod is going
    gone_by: float | None = None  # when its node should have removed it


def look_at(pod: Json, containers: tuple[str, ...], now: float, has_started: bool = False) -> Sight:
    """`containers` are the task's, in their order, beside any others. A kubelet may forget that it `has_started`."""
    status, node = pod.get("status", {}), pod["spec"].get("nodeName")
    listed = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    states = {one["name"]: one.get("state", {}) for one in listed}
    own = {name: states.get(name, {}) for name in containers}
    begun = tuple(name for name, state in own.items() if _has_run(state))
    if not listed and status.get("phase") in ("Running", "Succeeded"):
        begun = containers
    last, started_at = own[containers[-1]], None
    if containers[-1] in begun:
        started_at = _recent(last.get("running", last.get("terminated", {})).get("startedAt"), now)
    others = {name: state for name, state in states.items() if name not in own}
    others_stay = any("terminated" not in state for state in others.values())
    if status.get("phase") in ("Succeeded", "Failed") or ("terminated" in last and others_stay):
        was_running = any("terminated" in one.get("lastState", ()) for one in listed if one["name"] in own)
        return Sight(node, begun, started_at, _exit(pod, own, bool(begun) or was_running or has_started, now))
    first = (one["name"] for one in pod["spec"].get("initContainers", ()))
    sidecars = {} if started_at else {name: others[name] for name in first if "waiting" in others.get(name, ())}
    exit, hindrance, hopeless = _waiting(pod, sidecars | own, now)
    gone_by = moment(pod["metadata"].get("deletionTimestamp"))
    return Sight(node, begun, started_at, exit, hindrance, hopeless, disruption(pod) if gone_by else None, gone_by)


def disruption(pod: Json) -> str:
    """Why a pod that Corral has not ended is going, or gone."""
    status = pod.get("status", {})
    target = _condition(pod, "DisruptionTarget", "True") or {}
    reason, message = target.get("reason"), status.get("message") or target.get("message") or "no reason is given"
    if reason in ("DeletionByTaintManager", "DeletionByPodGC") or status.get("reason") == "NodeLost":
        return f"{NODE_LOST} {pod['spec'].get('nodeName')}"
    if reason == "EvictionByEvictionAPI":
        return f"{EVICTED}, as when its node is drained"
    if reason or status.get("reason"):
        return f"{EVICTED} ({message.strip().rstrip('.')})"
    return DELETED


def moment(text: str | None) -> float | None:
    at = datetime.fromisoformat(text).timestamp() if text else 0
    return at if at > 0 else None


def last_moment(pod: Json) -> float | None:
    """When its kubelet ends it."""
    start, seconds = moment(pod.get("status", {}).get("startTime")), pod["spec"].get("activeDeadlineSeconds")
    return start + seconds if start and seconds else None


def _exit(pod: Json, states: dict[str, Json], has_begun: bool, now: float) -> Exit:
    status, (*first, main) = pod["status"], states
    failed = next((name for name in first if states[name].get("terminated", {}).get("exitCode")), main)
    ended = states[failed].get("terminated", {})
    code = None if ended.get("reason") == "ContainerStatusUnknown" else ended.get("exitCode")
    reason, message, at = status.get("reason"), status.get("message", ""), _recent(ended.get("finishedAt"), now)
    if reason == "Evicted" and _OWN_DISK.search(message):
        return Exit(at, Cause.DISK_LIMIT, code, "sizeLimit" if "EmptyDir" in message else "limit")
    if reason and not has_begun:  # the kubelet has turned it away
        return Exit(at, Cause.STALLED, detail=message or reason, culprit=pod["spec"].get("nodeName"))
    if reason == "DeadlineExceeded":
        return Exit(at, Cause.TIME_LIMIT, code)
    if reason or _was_disrupted(pod, moment(ended.get("finishedAt"))):
        return Exit(at, Cause.LOST, code, disruption(pod))
    if failed == main and (code == 0 or status["phase"] == "Succeeded"):
        return Exit(at, Cause.EXITED, 0)
    if ended.get("reason") == "OOMKilled":
        spec: Json = next((one for one in pod["spec"]["containers"] if one["name"] == main), {})
        return Exit(at, Cause.OUT_OF_MEMORY, code, "limit" * ("memory" in spec.get("resources", {}).get("limits", {})))
    if ended.get("reason") in ("StartError", "ContainerCannotRun"):
        code, detail = _start_error(ended.get("message", ""))
        return Exit(at, Cause.NOT_STARTED, code, detail if failed == main else f"init container {failed}: {detail}")
    if code is None or not 0 <= code <= 255 or ended.get("reason") == "Unknown":
        return Exit(at, Cause.LOST, detail="its container's end is not known, as after a restart of its node")
    if failed != main:
        return Exit(at, Cause.NOT_STARTED, code, f"init container {failed} exited with {code}")
    if isinstance(read_word((ended.get("message") or "").encode(errors="replace")), GaveUp):
        return Exit(at, Cause.STALLED, detail="its pod waited for its peers or for the server, and gave up")
    return Exit(at, Cause.EXITED, code)


def _was_disrupted(pod: Json, finished_at: float | None) -> bool:
    """A command that leaves politely when its pod is taken away has not finished."""
    about, target = pod["metadata"], _condition(pod, "DisruptionTarget", "True")
    if due := moment(about.get("deletionTimestamp")):
        return finished_at is None or finished_at >= due - about.get("deletionGracePeriodSeconds", 0)
    return target is not None and target.get("reason") == "TerminationByKubelet"


def _start_error(message: str) -> tuple[int | None, str]:
    program = found[1] if (found := re.search(r'exec: "([^"]*)"', message)) else None
    if program and ("not found" in message or "no such file" in message):
        return (None, "its image has no /bin/sh") if program == "/bin/sh" else (127, f'"{program}" was not found')
    if program and "permission denied" in message:
        return 126, f'"{program}" may not be run'
    return None, message.rpartition("unable to start container process: ")[2] or "its container could not be started"


def _waiting(pod: Json, states: dict[str, Json], now: float) -> tuple[Exit | None, Hindrance | None, Exit | None]:
    if unplaced := _condition(pod, "PodScheduled", "False"):
        why = unplaced.get("message") or unplaced.get("reason", "")
        return None, Notice("FailedScheduling", why).hindrance, None
    for position, (name, state) in enumerate(states.items(), 1):
        reason, message = (state.get("waiting", {}).get(part, "") for part in ("reason", "message"))
        whose = f"init container {name}: " * (position < len(states))
        if reason in _NO_PULL and "pull QPS exceeded" not in message:
            return Exit(now, Cause.IMAGE_PULL, detail=whose + (_PULL_STEPS.sub("", message) or reason)), None, None
        if reason in _NO_CONTAINER:
            hindrance = Hindrance("container", reason, f"Its container cannot be made: {message}")
            return None, hindrance, Exit(now, Cause.NOT_STARTED, detail=whose + (message or reason))
        if whose and "running" in state:
            return None, Hindrance("init", "its init containers run", f"Its init container {name} runs."), None
    return None, None, None


def _has_run(state: Json) -> bool:
    never = ("ContainerStatusUnknown", "StartError", "ContainerCannotRun")
    return "running" in state or ("terminated" in state and state["terminated"].get("reason") not in never)


def _condition(pod: Json, kind: str, status: str) -> Json | None:
    conditions = pod.get("status", {}).get("conditions", ())
    return next((one for one in conditions if (one["type"], one["status"]) == (kind, status)), None)


def _recent(text: str | None, now: float) -> float:
    return at if (at := moment(text)) and at < now - FRESH else now
