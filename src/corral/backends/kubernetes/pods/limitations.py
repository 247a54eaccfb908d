"""What a job cannot have in a pod, and what it gets otherwise than asked."""

import re
from collections.abc import Iterator

from corral.backends.kubernetes.pods.allotments import is_sidecar
from corral.backends.kubernetes.pods.parcels import MOST_BYTES
from corral.config.kubernetes import KubernetesSection
from corral.model import pod_reach
from corral.model.errors import quoted
from corral.model.quantities import format_duration, round_size
from corral.model.spec import JobSpec, Role

MOST_PORTS = 10_000
RESERVED = re.compile(r"corral/|batch\.kubernetes\.io/|(job-name|controller-uid)$")  # among labels and annotations
_SET_BY_CORRAL = (
    *("terminationGracePeriodSeconds", "schedulerName", "priority", "preemptionPolicy", "overhead"),
    *("hostnameOverride", "setHostnameAsFQDN"),
)


def faults(spec: JobSpec, settings: KubernetesSection) -> Iterator[str]:
    if spec.exclusive and settings.is_tenant:
        yield (
            "A job cannot have nodes to itself here, since Corral has only a namespace of the cluster. "
            "Take out `exclusive` (bsub -x), and ask for all the GPUs of a node."
        )
    for role in spec.roles:
        yield from _faults(spec, role)


def shortfalls(spec: JobSpec, settings: KubernetesSection) -> Iterator[str]:
    if settings.is_tenant and spec.node_memory:
        yield "The least memory of a node has no effect, since Kubernetes chooses the nodes. Ask for the job's memory."
    if settings.is_tenant and spec.debug and (spec.debug_hold or 0) > settings.max_idle:
        yield f"The debug hold ends after {format_duration(settings.max_idle)}, the longest that a pod may idle here."
    for role in spec.roles:
        if role.pod:
            yield from _of_pod(spec, role, settings)


def _faults(spec: JobSpec, role: Role) -> Iterator[str]:
    if not role.image:
        yield (
            "This site runs jobs on Kubernetes, so the job needs an image. Name one with corral submit --image, "
            f"or have an admin give the queue one: corral queue set {spec.queue or 'QUEUE'} --image IMAGE"
        )
    if role.mounts:
        yield (
            f"The mount {quoted(role.mounts[0])} is a path of one machine, and this site runs jobs on Kubernetes. "
            "Keep data in a volume (--volume NAME:PATH), and send code with --upload."
        )
    if (size := len((role.script or "").encode(errors="replace"))) > MOST_BYTES:
        yield f"The script has {round_size(size)}, and a Kubernetes Secret holds 1Mi. Send it as a file, with --upload."
    if (ports := sum(role.ports.values())) > MOST_PORTS:
        yield f"A task asks for {ports:,} ports. The most is {MOST_PORTS:,}."
    if not role.pod:
        return
    needs = (
        ("--upload or --git", spec.code),
        ("--debug", spec.debug),
        ("stdin or tty", spec.interactive or spec.terminal),
    )
    if not role.pod.main.command and (what := next((what for what, wanted in needs if wanted), None)):
        yield (
            f"Container {role.pod.main.name} states no command, and {what} needs one on Kubernetes, where Corral "
            f"cannot see the entry point of {quoted(role.image)}. Give it a `command`."
        )
    stated = pod_reach.template_of(role.pod)[1]
    if stated.get("ephemeralContainers"):
        yield "A pod cannot be made with ephemeralContainers. Take them out, and get in with: corral exec -it"
    own = [one for one in stated.get("initContainers", ()) if not is_sidecar(one)] + stated.get("containers", [])
    for container in own:
        if container.get("restartPolicy", "Never") != "Never" or container.get("restartPolicyRules"):
            yield f"Container {container['name']} has its own restartPolicy, and Corral does all restarts. Take it out."


def _of_pod(spec: JobSpec, role: Role, settings: KubernetesSection) -> Iterator[str]:
    metadata, stated = pod_reach.template_of(role.pod)
    idle = [key for key in _SET_BY_CORRAL if key in stated]
    idle += (key for key in ("hostname", "subdomain") if key in stated and spec.task_count > 1)
    for key in idle:
        yield f"{key} has no effect: Corral sets it."
    for container in (*stated.get("initContainers", ()), *stated.get("containers", ())):
        idle = [key for key in ("terminationMessagePath", "terminationMessagePolicy") if key in container]
        yield from (f"{key} has no effect: Corral sets it." for key in idle)
    for key in (*metadata.get("labels", ()), *metadata.get("annotations", ())):
        if RESERVED.match(key):
            yield f"{quoted(key)} is left off the pod, since Corral or Kubernetes sets such keys."
    if spec.code and stated.get("initContainers"):
        yield "Init containers run before the job's code arrives, so they do not find it."
    if not settings.is_tenant:
        affinity = stated.get("affinity", {})
        wishes = [key for key in ("podAffinity", "podAntiAffinity") if key in affinity]
        wishes += (key for key in affinity.get("nodeAffinity", ()) if key.startswith("preferred"))
        for key in wishes + ["topologySpreadConstraints"] * ("topologySpreadConstraints" in stated):
            yield f"{key} has no effect: Corral's scheduler chooses the nodes."
    for container in (*filter(is_sidecar, stated.get("initContainers", ())), *stated.get("containers", ())[1:]):
        yield f"The output of container {container['name']} is not in the job's log, which follows the first container."
