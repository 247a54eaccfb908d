"""From a pod's template to a job of one task."""

import json
from dataclasses import replace

from corral.formats.kubernetes.parts import Part, check_unique
from corral.formats.kubernetes.placement import read_affinity, read_toleration
from corral.formats.kubernetes.reach import Reach
from corral.formats.kubernetes.resources import read_needs
from corral.formats.kubernetes.scalars import unfilled
from corral.formats.kubernetes.sources import read_variables
from corral.formats.kubernetes.volumes import Volumes
from corral.formats.rules import check_image
from corral.model.errors import quoted
from corral.model.pods import Backing, Container, Pod, Variable
from corral.model.spec import Inheritance, JobSpec, Role

_SHARED_MEMORY = "/dev/shm"
_ALL_MEMORY = 2**40  # a ceiling only: the folder takes no memory until it is filled


def read_pod(template: Part, given: tuple[Variable, ...] = ()) -> JobSpec:
    """`template` has metadata and spec. Every container gets the `given` variables, unless it sets them itself."""
    spec = template.part("spec")
    first, *others = spec.parts("containers") or [Part(spec.report, (*spec.path, "containers"), {})]
    check_unique([*spec.parts("initContainers"), first, *others], "name")
    volumes, needs = Volumes(spec), read_needs(spec)
    main, *beside = (_container(part, spec, volumes, given) for part in (first, *others))
    init = tuple(_container(part, spec, volumes, given) for part in spec.parts("initContainers"))

    shared_memory = None
    for mount in main.mounts:
        if mount.target == _SHARED_MEMORY and (shelf := volumes.shelves[mount.shelf]).backing is Backing.MEMORY:
            shared_memory = min(shelf.size or _ALL_MEMORY, needs.memory_limit or _ALL_MEMORY)
            main = replace(main, mounts=tuple(other for other in main.mounts if other is not mount))
    mounted = {mount.shelf for container in (main, *init, *beside) for mount in container.mounts}

    reach = Reach(template, needs.others)
    metadata = {
        key: value for key, value in template.part("metadata").values.items() if key in ("labels", "annotations")
    }
    pod = Pod(
        main=main,
        init=init,
        shelves=tuple(shelf for shelf in volumes.shelves.values() if shelf.name in mounted),
        pull_secrets=tuple(entry.text("name") for entry in spec.parts("imagePullSecrets") if "name" in entry),
        host_access=tuple(reach.host_access),
        needs_cluster=tuple(reach.needs_cluster),
        template=json.dumps({"metadata": metadata, "spec": spec.values}, sort_keys=True),
        beside=tuple(beside),
    )
    role = Role(
        command=main.command + main.args,
        image=main.image,
        gpus=needs.gpus,
        millicpus=needs.millicpus,
        memory=needs.memory,
        memory_limit=needs.memory_limit,
        disk=needs.disk,
        shared_memory=shared_memory,
        mount_folder=False,
        pod=pod,
    )
    return JobSpec(
        roles=(role,),
        gang=False,
        time_limit=spec.number("activeDeadlineSeconds"),
        gpu_model=needs.gpu_model,
        node_labels=spec.part("nodeSelector").values,
        nodes=(spec.text("nodeName"),) if "nodeName" in spec else (),
        affinity=read_affinity(spec),
        tolerations=tuple(map(read_toleration, spec.parts("tolerations"))),
        inheritance=Inheritance(only=()),
    )


def default_pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _container(part: Part, pod: Part, volumes: Volumes, given: tuple[Variable, ...]) -> Container:
    image = part.text("image")
    if advice := unfilled(image):
        part.error("image", f"{quoted(image)} cannot name an image.{advice}")
    check_image(part.report, (*part.path, "image"), image or None)
    if (workdir := part.text("workingDir")) and (not workdir.isprintable() or len(workdir) > 4096):
        part.error("workingDir", f"workingDir {quoted(workdir)} is not a path.")
    variables = tuple(read_variables(part))
    named = {variable.name for variable in variables if variable.source.key is not None}
    own, shared = part.part("securityContext"), pod.part("securityContext")
    return Container(
        name=part.text("name"),
        image=image,
        command=part.texts("command"),
        args=part.texts("args"),
        workdir="/" + workdir.lstrip("/") if workdir else None,
        variables=variables + tuple(variable for variable in given if variable.name not in named),
        mounts=tuple(volumes.mounts(part)),
        always_pull=(part.text("imagePullPolicy") or default_pull_policy(image)) == "Always",
        user=own.number("runAsUser", shared.number("runAsUser")),
        group=own.number("runAsGroup", shared.number("runAsGroup")),
    )
