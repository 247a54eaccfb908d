"""The status of a pod, in a kubelet's words."""

import time

EVICTED = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 52Mi. "
LATE = "Pod was active on the node longer than the specified deadline"


def stamp(seconds=None):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def waiting(reason, message=None):
    return {"waiting": {"reason": reason, "message": message}}


def running():
    return {"running": {"startedAt": stamp()}}


def terminated(before, code, reason=None, message=None):
    times = {"startedAt": before.get("running", {}).get("startedAt") or stamp(), "finishedAt": stamp()}
    reason = reason or ("Error" if code else "Completed")
    return {"terminated": {"exitCode": code, "reason": reason, "message": message, **times}}


def never_ran():
    message = "The container could not be located when the pod was terminated"
    return {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown", "message": message}}


def pull_failure(image, cause="not found"):
    return f'failed to pull and unpack image "{image}": failed to resolve reference "{image}": {cause}'


def backing_off(image, cause="not found"):
    return waiting("ImagePullBackOff", f'Back-off pulling image "{image}": ErrImagePull: {pull_failure(image, cause)}')


def containers_of(pod):
    return [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]


def at_first(pod):
    reason = "PodInitializing" if pod["spec"].get("initContainers") else "ContainerCreating"
    return {one["name"]: waiting(reason) for one in containers_of(pod)}


def states_of(pod):
    listed = (*pod["status"].get("initContainerStatuses", ()), *pod["status"].get("containerStatuses", ()))
    return at_first(pod) | {one["name"]: one["state"] for one in listed}


def status(pod, states, address, started, failure=None):
    """`states` has each container's state. `failure` is a reason and a message, if the node has ended the pod."""
    inits, mains = pod["spec"].get("initContainers", ()), pod["spec"]["containers"]
    steps = [states[one["name"]] for one in inits if one.get("restartPolicy") != "Always"]
    own = [states[one["name"]] for one in mains]
    codes = [state["terminated"]["exitCode"] for state in steps + own if "terminated" in state]
    prepared = all(state.get("terminated", {}).get("exitCode") == 0 for state in steps)
    if failure or (any(codes) and not prepared):
        phase = "Failed"
    elif any("waiting" in state for state in own):
        phase = "Pending"
    elif any("running" in state for state in states.values()):
        phase = "Running"
    else:
        phase = "Failed" if any(codes) else "Succeeded"
    ready = all("running" in state for state in own)
    facts = {"Initialized": prepared, "Ready": ready, "ContainersReady": ready, "PodScheduled": True}
    conditions = [{"type": kind, "status": str(true), "lastTransitionTime": stamp()} for kind, true in facts.items()]
    conditions += [one for one in pod["status"].get("conditions", ()) if one["type"] not in facts]
    reason, message = failure or (None, None)
    if reason == "Evicted":
        disrupted = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet", "message": message}
        conditions = [*(one for one in conditions if one["type"] != "DisruptionTarget"), disrupted]
    return {
        "phase": phase,
        "reason": reason,
        "message": message,
        "conditions": conditions,
        "startTime": started,
        "hostIP": "127.0.0.1",
        **({"podIP": address, "podIPs": [{"ip": address}]} if address else {}),
        "initContainerStatuses": [_of_container(pod, one, states[one["name"]]) for one in inits],
        "containerStatuses": [_of_container(pod, one, states[one["name"]]) for one in mains],
    }


def _of_container(pod, container, state):
    facts = {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0, "state": state}
    if "waiting" not in state:
        facts["containerID"] = f"containerd://{pod['metadata']['uid']}-{container['name']}"
    return facts | dict.fromkeys(("ready", "started"), "running" in state)


def event(pod, reason, message):
    about = {"apiVersion": "v1", "kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}
    return {
        "metadata": {"generateName": about["name"] + "."},
        "involvedObject": about,
        "type": "Warning",
        "reason": reason,
        "message": message,
        "source": {"component": "kubelet", "host": pod["spec"]["nodeName"]},
        "count": 1,
        **dict.fromkeys(("firstTimestamp", "lastTimestamp"), stamp()),
    }
