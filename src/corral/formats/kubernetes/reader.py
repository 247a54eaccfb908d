"""From the documents of a manifest to jobs, claims, Secrets and ConfigMaps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from corral.documents import Null, Path, Report
from corral.formats.kubernetes.content import SEAL, digest, drop_additions
from corral.formats.kubernetes.parts import Part
from corral.formats.kubernetes.schema import KINDS
from corral.formats.kubernetes.shapes import tidy
from corral.formats.kubernetes.stored import read_claim, read_config, read_secret
from corral.formats.kubernetes.workloads import read_bare_pod, read_deployment, read_job
from corral.model.errors import quoted
from corral.model.pods import Bundle, Claim, Identity
from corral.model.spec import JobSpec

_WORKLOADS = {"Job": read_job, "Pod": read_bare_pod, "Deployment": read_deployment}
_STORED: dict[str, Callable[[Part, Identity], Claim | Bundle]] = {
    "PersistentVolumeClaim": read_claim,
    "Secret": read_secret,
    "ConfigMap": read_config,
}
_TAKES = f"Corral takes {', '.join(list(KINDS)[:-1])} and {list(KINDS)[-1]}."
_FORWARD = "Reach a pod's port with: corral port-forward POD PORT"
_ACCOUNTS = "A cluster's accounts and rights are set with kubectl."
# The rest of the file runs the same without these.
_SKIPPED = {
    **dict.fromkeys(("Service", "Ingress"), _FORWARD),
    **dict.fromkeys(("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"), _ACCOUNTS),
    **dict.fromkeys(("Namespace", "ResourceQuota"), "A namespace is a queue, which an admin sets up."),
}
_REFUSED = {
    **dict.fromkeys(("StatefulSet", "ReplicaSet", "ReplicationController", "DaemonSet"), "Make it a Deployment."),
    **dict.fromkeys(
        ("PyTorchJob", "TFJob", "MPIJob", "JobSet"), "For tasks that start together, use Corral's job file."
    ),
    "CronJob": "Make its jobTemplate a Job with generateName, and have cron run: corral create -f FILE",
    "PersistentVolume": "A PersistentVolumeClaim alone makes a volume.",
    "Kustomization": "Build it first: kubectl kustomize FOLDER | corral apply -f -",
}


def read_manifests(reports: Sequence[Report]) -> list[JobSpec | Claim | Bundle]:
    objects: list[JobSpec | Claim | Bundle] = []
    skipped: list[tuple[Report, Path]] = []
    lines: dict[tuple[str, str | None, str], int] = {}
    for report in reports:
        for path in _objects(report, ()):
            if (kind := _kind(report, path)) in _SKIPPED:
                skipped.append((report, (*path, "kind")))
            elif kind:
                manifest = Part(report, path, tidy(report, path, KINDS[kind][1]))
                seal = manifest.part("metadata", "annotations").text(SEAL)
                drop_additions(manifest)
                identity = replace(_identity(manifest, kind), seal=seal)
                _check_once(manifest, identity, lines)
                objects.append(_read(manifest, identity))
    for report, path in skipped:
        kind = str(report.document.get(path))
        if objects:
            report.warn(path, f"This {kind} is left out: Corral makes none. {_SKIPPED[kind]}")
        else:
            report.error(path, f"Corral makes no {kind}. {_SKIPPED[kind]}")
    if reports and not objects and not any(report.errors for report in reports):
        reports[0].error(("items",), f"The list is empty. {_TAKES}")
    return objects


def _objects(report: Report, path: Path) -> Iterator[Path]:
    if report.document.get((*path, "kind")) not in ("List", *(f"{kind}List" for kind in KINDS)):
        yield path
    elif isinstance(items := report.document.get((*path, "items")), list):
        for index in range(len(items)):
            yield from _objects(report, (*path, "items", index))
    else:
        report.error((*path, "items"), 'A List needs "items": a list of objects.')


def _kind(report: Report, path: Path) -> str | None:
    """None where it is refused."""
    kind, version = (report.document.get((*path, key)) for key in ("kind", "apiVersion"))
    if not isinstance(kind, str) or isinstance(kind, Null):
        report.error((*path, "kind"), f'This object needs a value for "kind". {_TAKES}')
    elif kind in _SKIPPED:
        return kind
    elif kind in _REFUSED:
        report.error((*path, "kind"), f"Corral makes no {kind}. {_REFUSED[kind]}")
    elif kind not in KINDS:
        hint = report.hint(kind, KINDS) if version in ("v1", "batch/v1", "apps/v1", None) else ""
        report.error((*path, "kind"), f"Corral does not know the kind {quoted(kind)}.{hint or ' ' + _TAKES}")
    elif version != (wanted := KINDS[kind][0]):
        report.error((*path, "apiVersion"), f"A {kind} needs apiVersion: {wanted}")
        # A kind of the same name from another group, such as Volcano's Job, has other fields.
        return None if isinstance(version, str) and "." in version else kind
    else:
        return kind
    return None


def _identity(manifest: Part, kind: str) -> Identity:
    metadata = manifest.part("metadata")
    name, prefix = metadata.text("name") or None, metadata.text("generateName") or None
    if not name and not prefix and metadata.is_sound():
        metadata.error("name", 'metadata needs a value for "name", or for "generateName".')
    if kind == "Job" and name and len(name) > 63:
        metadata.error("name", f"A Job's name has at most 63 characters, and this one has {len(name)}.")
    namespace, labels = metadata.text("namespace") or None, metadata.part("labels").values
    return Identity(kind, name, namespace, None if name else prefix, labels)


def _check_once(manifest: Part, identity: Identity, lines: dict[tuple[str, str | None, str], int]) -> None:
    if identity.name:
        key = (identity.kind, identity.namespace, identity.name)
        if key in lines:
            message = f"The {identity.kind} {quoted(identity.name)} is there twice, first on line {lines[key]}."
            manifest.part("metadata").error("name", f"{message} Give each its own name.")
        lines.setdefault(key, manifest.report.document.line((*manifest.path, "metadata", "name")))


def _read(manifest: Part, identity: Identity) -> JobSpec | Claim | Bundle:
    if identity.kind in _WORKLOADS:
        return replace(
            _WORKLOADS[identity.kind](manifest),
            name=identity.name or (identity.generate_name or "").rstrip("-"),
            queue=identity.namespace,
            identity=replace(identity, digest=digest(manifest)),
        )
    stored = _STORED[identity.kind](manifest, identity)
    content = digest(manifest, stored if isinstance(stored, Bundle) else None)
    return replace(stored, identity=replace(identity, digest=content))
