"""Sorts the fields of a pod that Corral does not simply honour: by what reaches the host, needs a cluster, or idles."""

from collections.abc import Iterable

from corral.formats.kubernetes.parts import Part
from corral.model.pod_reach import CLUSTER_PROJECTIONS, OWN_KINDS

OUTSIDE, ONLY = "outside a Kubernetes cluster", "Only a Kubernetes cluster"
_APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"  # the older way to name a profile
_IDLE_IN_POD = (
    "terminationGracePeriodSeconds dnsPolicy dnsConfig hostAliases hostname hostnameOverride subdomain "
    "setHostnameAsFQDN priorityClassName priority preemptionPolicy schedulerName overhead readinessGates "
    "topologySpreadConstraints shareProcessNamespace hostUsers"
)
_IDLE_IN_CONTAINER = (
    "livenessProbe readinessProbe startupProbe resizePolicy terminationMessagePath terminationMessagePolicy"
)
_IDLE_IN_SECURITY = (
    "fsGroup fsGroupChangePolicy supplementalGroups supplementalGroupsPolicy seLinuxChangePolicy "
    "readOnlyRootFilesystem allowPrivilegeEscalation"
)


class Reach:
    """Each field that it names also gets a warning at its line."""

    def __init__(self, template: Part, other_resources: Iterable[str]) -> None:
        self.host_access: dict[str, None] = {}
        self.needs_cluster: dict[str, None] = {}
        pod, annotations = template.part("spec"), template.part("metadata", "annotations")
        self._pod(pod)
        for key, profile in annotations.values.items():
            if key.startswith(_APP_ARMOR) and profile != "runtime/default":
                self._host(annotations, key, "appArmorProfile")
        containers = pod.parts("containers")
        for container in containers[1:]:
            self._cluster(container, "name", "a second container")
        for name in other_resources:
            self._cluster(containers[0] if containers else pod, "resources", name)
        for container in (*pod.parts("initContainers"), *containers):
            self._container(container)
        for volume in pod.parts("volumes"):
            self._volume(volume)

    def _host(self, part: Part, key: str, name: str = "") -> None:
        self.host_access[name or key] = None
        part.warn(key, f"{name or key} reaches beyond the pod, so it needs an admin's consent.")

    def _cluster(self, part: Part, key: str, name: str = "") -> None:
        self.needs_cluster[name or key] = None
        part.warn(key, f"{ONLY} can run a pod with {name or key}.")

    def _pod(self, pod: Part) -> None:
        for key in pod.stated("hostNetwork hostPID hostIPC"):
            self._host(pod, key)
        for key in pod.stated("serviceAccountName serviceAccount")[:1]:
            self._host(pod, key, "serviceAccountName")
        if pod.text("priorityClassName").startswith("system-"):
            self._host(pod, "priorityClassName")
        for key in pod.stated("resourceClaims schedulingGates ephemeralContainers"):
            self._cluster(pod, key)
        if pod.text("runtimeClassName") not in ("", "nvidia"):
            self._cluster(pod, "runtimeClassName")
        if pod.values.get("os", {"name": "linux"}) != {"name": "linux"}:
            self._cluster(pod, "os")
        self._security(pod.part("securityContext"))
        _idle(pod, _IDLE_IN_POD + " automountServiceAccountToken" * pod.flag("automountServiceAccountToken"))
        _idle(pod.part("affinity"), "podAffinity podAntiAffinity")
        _idle(pod.part("affinity", "nodeAffinity"), "preferredDuringSchedulingIgnoredDuringExecution")

    def _container(self, container: Part) -> None:
        for key in container.stated("volumeDevices restartPolicyRules"):
            self._cluster(container, key)
        if "restartPolicy" in container:
            self._cluster(container, "restartPolicy", "a container's own restartPolicy")
        for key in (lifecycle := container.part("lifecycle")).stated("postStart"):
            self._cluster(lifecycle, key)
        for port in container.parts("ports"):
            if "hostPort" in port:
                self._host(port, "hostPort")
        for variable in container.parts("env"):
            if "fileKeyRef" in (origin := variable.part("valueFrom")):
                self._cluster(origin, "fileKeyRef")
        for mount in container.parts("volumeMounts"):
            if "subPathExpr" in mount:
                self._cluster(mount, "subPathExpr")
            if mount.text("mountPropagation") == "Bidirectional":
                self._host(mount, "mountPropagation")
            else:
                _idle(mount, "mountPropagation recursiveReadOnly")
        self._security(container.part("securityContext"))
        _idle(container, _IDLE_IN_CONTAINER)
        _idle(lifecycle, "preStop stopSignal")
        if container.text("imagePullPolicy") == "Never":
            container.warn("imagePullPolicy", f"imagePullPolicy Never is IfNotPresent {OUTSIDE}.")

    def _security(self, context: Part) -> None:
        for key in context.stated("privileged procMount sysctls seLinuxOptions windowsOptions"):
            self._host(context, key)
        if "add" in context.part("capabilities"):
            self._host(context, "capabilities")
        for key in context.stated("seccompProfile appArmorProfile"):
            if context.part(key).text("type") != "RuntimeDefault":
                self._host(context, key)
        _idle(context, _IDLE_IN_SECURITY + " runAsNonRoot" * context.flag("runAsNonRoot"))
        _idle(context.part("capabilities"), "drop")

    def _volume(self, volume: Part) -> None:
        for kind in volume.values:
            if kind == "hostPath":
                self._host(volume, kind)
            elif kind not in ("name", *OWN_KINDS):
                self._cluster(volume, kind, f"a volume of the type {kind}")
        if volume.part("emptyDir").text("medium").startswith("HugePages"):
            self._cluster(volume, "emptyDir", "huge pages")
        for source in volume.part("projected").parts("sources"):
            for key in CLUSTER_PROJECTIONS:
                if key in source:
                    self._cluster(source, key)


def is_moot_in_a_cluster(warning: str) -> bool:
    return OUTSIDE in warning or warning.startswith(ONLY)


def _idle(part: Part, keys: str) -> None:
    for key in part.stated(keys):
        part.warn(key, f"{key} has no effect {OUTSIDE}.")
