"""The fields of the kinds that Corral reads, as of Kubernetes 1.34."""

from corral.formats.kubernetes import scalars
from corral.formats.kubernetes.shapes import Fields, ListOf, MapOf, Shape, Single, Unchecked, one_of
from corral.model.quantities import MAX_DURATION

_INT32 = 2**31 - 1


def _number(least: int = 0, most: int = _INT32, default: int | None = None) -> Single:
    return Single(lambda text: scalars.parse_number(text, least, most), int, default)


def _all(names: str, shape: Shape) -> dict[str, Shape]:
    return dict.fromkeys(names.split(), shape)


def _fields(required: str = "", /, **known: Shape) -> Fields:
    return Fields(known, tuple(required.split()))


_ANY, _SERVERS = Unchecked(), Unchecked(kept=False)
_TEXT, _NAME, _SHORT_NAME = Single(), Single(scalars.parse_name), Single(scalars.parse_short_name)
_TEXTS, _KEY = ListOf(_TEXT), Single(scalars.parse_data_key)
_FLAG, _OFF, _ON = (Single(scalars.parse_truth, bool, default) for default in (None, False, True))
_QUANTITY = Single(lambda text: scalars.format_quantity(scalars.parse_quantity(text)), None)
_MODE, _DEFAULT_MODE = Single(scalars.parse_mode, int), Single(scalars.parse_mode, int, 0o644)
_LABELS = MapOf(Single(scalars.parse_label_value), scalars.parse_label_key)
_AMOUNTS = MapOf(_QUANTITY, scalars.parse_label_key)
_DEADLINE = _number(1, MAX_DURATION)

_METADATA = _fields(
    name=_NAME,
    generateName=Single(scalars.parse_prefix),
    namespace=_SHORT_NAME,
    labels=_LABELS,
    annotations=MapOf(_TEXT),
    **_all("uid resourceVersion generation selfLink creationTimestamp managedFields ownerReferences", _SERVERS),
    **_all("finalizers deletionTimestamp deletionGracePeriodSeconds", _SERVERS),
)
_TEMPLATE_METADATA = Fields({**_METADATA.known, **_all("name generateName namespace", _SERVERS)})

_FACTS = {
    "fieldRef": _fields("fieldPath", fieldPath=_TEXT, apiVersion=one_of("v1", default="v1")),
    "resourceFieldRef": _fields(
        "resource", resource=_TEXT, containerName=_TEXT, divisor=Single(_QUANTITY.parse, None, "0")
    ),
}
_KEY_REFERENCE = _fields("name key", name=_NAME, key=_KEY, optional=_OFF)
_REFERENCE = _fields("name", name=_NAME, optional=_OFF)
_VARIABLE = _fields(
    "name",
    name=Single(scalars.parse_variable),
    value=_TEXT,
    valueFrom=_fields(secretKeyRef=_KEY_REFERENCE, configMapKeyRef=_KEY_REFERENCE, fileKeyRef=_ANY, **_FACTS),
)
_RESOURCES = _fields(requests=_AMOUNTS, limits=_AMOUNTS, claims=_ANY)
_PROFILE = _fields("type", type=one_of("RuntimeDefault", "Localhost", "Unconfined"), localhostProfile=_TEXT)
_SECURITY = {
    **_all("runAsUser runAsGroup", _number()),
    **_all("seccompProfile appArmorProfile", _PROFILE),
    **_all("seLinuxOptions windowsOptions", _ANY),
    "runAsNonRoot": _FLAG,
}
_CONTAINER = _fields(
    "name image",
    name=_SHORT_NAME,
    **_all("image workingDir", _TEXT),
    **_all("command args", _TEXTS),
    env=ListOf(_VARIABLE),
    envFrom=ListOf(_fields(prefix=Single(scalars.parse_variable), secretRef=_REFERENCE, configMapRef=_REFERENCE)),
    resources=_RESOURCES,
    volumeMounts=ListOf(
        _fields(
            "name mountPath",
            **_all("name mountPath subPath subPathExpr", _TEXT),
            readOnly=_OFF,
            recursiveReadOnly=one_of("Disabled", "IfPossible", "Enabled", default="Disabled"),
            mountPropagation=one_of("None", "HostToContainer", "Bidirectional", default="None"),
        )
    ),
    ports=ListOf(
        _fields(
            "containerPort",
            containerPort=_number(1, 65535),
            hostPort=_number(0, 65535, 0),
            protocol=one_of("TCP", "UDP", "SCTP", default="TCP"),
            **_all("name hostIP", _TEXT),
        )
    ),
    imagePullPolicy=one_of("Always", "IfNotPresent", "Never"),
    restartPolicy=one_of("Always", "OnFailure", "Never"),
    securityContext=_fields(
        **_SECURITY,
        **_all("privileged readOnlyRootFilesystem", _OFF),
        allowPrivilegeEscalation=_ON,
        capabilities=_fields(add=_TEXTS, drop=_TEXTS),
        procMount=one_of("Default", "Unmasked", default="Default"),
    ),
    lifecycle=_fields(**_all("postStart preStop stopSignal", _ANY)),
    terminationMessagePath=Single(default="/dev/termination-log"),
    terminationMessagePolicy=one_of("File", "FallbackToLogsOnError", default="File"),
    **_all("stdin stdinOnce tty", _OFF),
    **_all("livenessProbe readinessProbe startupProbe resizePolicy restartPolicyRules", _ANY),
    volumeDevices=ListOf(_fields("name devicePath", name=_TEXT, devicePath=_TEXT)),
)

_KEY_FILES = ListOf(_fields("key path", key=_KEY, path=_TEXT, mode=_MODE))
_FACT_FILES = ListOf(_fields("path", path=_TEXT, mode=_MODE, **_FACTS))
_PROJECTED = _fields("name", name=_NAME, items=_KEY_FILES, optional=_OFF)
_PROJECTION = _fields(
    secret=_PROJECTED,
    configMap=_PROJECTED,
    downwardAPI=_fields(items=_FACT_FILES),
    **_all("serviceAccountToken clusterTrustBundle podCertificate", _ANY),
)
_HOST_PATHS = ("DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice")
_VOLUME = _fields(
    "name",
    name=_SHORT_NAME,
    persistentVolumeClaim=_fields("claimName", claimName=_NAME, readOnly=_OFF),
    emptyDir=_fields(medium=_TEXT, sizeLimit=_QUANTITY),
    hostPath=_fields("path", path=_TEXT, type=one_of(*_HOST_PATHS)),
    secret=_fields("secretName", secretName=_NAME, items=_KEY_FILES, optional=_OFF, defaultMode=_DEFAULT_MODE),
    configMap=_fields("name", **_PROJECTED.known, defaultMode=_DEFAULT_MODE),
    downwardAPI=_fields(items=_FACT_FILES, defaultMode=_DEFAULT_MODE),
    projected=_fields(sources=ListOf(_PROJECTION), defaultMode=_DEFAULT_MODE),
    **_all("awsElasticBlockStore azureDisk azureFile cephfs cinder csi ephemeral fc flexVolume flocker", _ANY),
    **_all("gcePersistentDisk gitRepo glusterfs image iscsi nfs photonPersistentDisk portworxVolume", _ANY),
    **_all("quobyte rbd scaleIO storageos vsphereVolume", _ANY),
)


def _matches(*operators: str) -> ListOf:
    operator = one_of("In", "NotIn", "Exists", "DoesNotExist", *operators)
    return ListOf(_fields("key operator", key=Single(scalars.parse_label_key), operator=operator, values=_TEXTS))


_TERM = _fields(**_all("matchExpressions matchFields", _matches("Gt", "Lt")))
_SELECTOR = _fields(matchLabels=_LABELS, matchExpressions=_matches())
_POD = _fields(
    "containers",
    **_all("containers initContainers", ListOf(_CONTAINER)),
    volumes=ListOf(_VOLUME),
    restartPolicy=one_of("Always", "OnFailure", "Never", default="Always"),
    activeDeadlineSeconds=_DEADLINE,
    resources=_RESOURCES,
    nodeName=_NAME,
    nodeSelector=_LABELS,
    affinity=_fields(
        nodeAffinity=_fields(
            requiredDuringSchedulingIgnoredDuringExecution=_fields(
                "nodeSelectorTerms", nodeSelectorTerms=ListOf(_TERM)
            ),
            preferredDuringSchedulingIgnoredDuringExecution=_ANY,
        ),
        **_all("podAffinity podAntiAffinity", _ANY),
    ),
    tolerations=ListOf(
        _fields(
            key=Single(scalars.parse_label_key),
            operator=one_of("Equal", "Exists", default="Equal"),
            value=Single(scalars.parse_label_value),
            effect=one_of("NoSchedule", "PreferNoSchedule", "NoExecute"),
            tolerationSeconds=_number(-_INT32),
        )
    ),
    imagePullSecrets=ListOf(_fields(name=_TEXT)),
    securityContext=_fields(
        **_SECURITY,
        fsGroup=_number(),
        supplementalGroups=ListOf(_number()),
        **_all("fsGroupChangePolicy supplementalGroupsPolicy seLinuxChangePolicy sysctls", _ANY),
    ),
    **_all("serviceAccountName serviceAccount", Single(scalars.parse_name, default="default")),
    **_all("hostNetwork hostPID hostIPC shareProcessNamespace setHostnameAsFQDN", _OFF),
    **_all("hostUsers enableServiceLinks", _ON),
    automountServiceAccountToken=_FLAG,
    terminationGracePeriodSeconds=_number(default=30),
    dnsPolicy=one_of("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None", default="ClusterFirst"),
    schedulerName=Single(default="default-scheduler"),
    preemptionPolicy=one_of("PreemptLowerPriority", "Never", default="PreemptLowerPriority"),
    priority=_number(-_INT32, default=0),
    **_all("hostname hostnameOverride subdomain priorityClassName runtimeClassName", _TEXT),
    **_all("dnsConfig hostAliases os overhead readinessGates resourceClaims schedulingGates", _ANY),
    **_all("topologySpreadConstraints ephemeralContainers", _ANY),
)
_TEMPLATE = _fields("spec", metadata=_TEMPLATE_METADATA, spec=_POD)

_JOB = _fields(
    "template",
    template=_TEMPLATE,
    **_all("completions parallelism backoffLimit backoffLimitPerIndex maxFailedIndexes", _number()),
    ttlSecondsAfterFinished=_number(),
    activeDeadlineSeconds=_DEADLINE,
    completionMode=one_of("NonIndexed", "Indexed", default="NonIndexed"),
    suspend=_OFF,
    podReplacementPolicy=one_of("TerminatingOrFailed", "Failed", default="TerminatingOrFailed"),
    **_all("selector manualSelector", _SERVERS),
    **_all("podFailurePolicy successPolicy managedBy", _ANY),
)
_DEPLOYMENT = _fields(
    "selector template",
    selector=_SELECTOR,
    template=_TEMPLATE,
    replicas=_number(default=1),
    strategy=_fields(type=one_of("RollingUpdate", "Recreate", default="RollingUpdate"), rollingUpdate=_ANY),
    paused=_OFF,
    minReadySeconds=_number(default=0),
    revisionHistoryLimit=_number(default=10),
    progressDeadlineSeconds=_number(default=600),
)
_CLAIM = _fields(
    "accessModes resources",
    accessModes=ListOf(one_of("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")),
    resources=_fields("requests", requests=_AMOUNTS, limits=_AMOUNTS),
    storageClassName=_NAME,
    volumeMode=one_of("Filesystem", "Block", default="Filesystem"),
    **_all("volumeName volumeAttributesClassName", _TEXT),
    **_all("selector dataSource dataSourceRef", _ANY),
)
_HEAD: dict[str, Shape] = {"apiVersion": _TEXT, "kind": _TEXT, "metadata": _METADATA}
_DATA, _PRIVATE_DATA = MapOf(_TEXT, scalars.parse_data_key), MapOf(_TEXT, scalars.parse_data_key, private=True)


def _with_spec(spec: Fields) -> Fields:
    return _fields("metadata spec", **_HEAD, spec=spec, status=_SERVERS)


# A kind's apiVersion, and its fields.
KINDS = {
    "Job": ("batch/v1", _with_spec(_JOB)),
    "Pod": ("v1", _with_spec(_POD)),
    "Deployment": ("apps/v1", _with_spec(_DEPLOYMENT)),
    "PersistentVolumeClaim": ("v1", _with_spec(_CLAIM)),
    "Secret": (
        "v1",
        Fields(
            {**_HEAD, **_all("data stringData", _PRIVATE_DATA), "type": Single(default="Opaque"), "immutable": _OFF},
            ("metadata",),
            private=True,
        ),
    ),
    "ConfigMap": ("v1", _fields("metadata", **_HEAD, data=_DATA, binaryData=_DATA, immutable=_OFF)),
}
