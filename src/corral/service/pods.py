"""What a role's pod needs, checked at submit. The spec keeps the names, and each launch looks them up again."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from corral.model.errors import Forbidden, Refusal, quoted
from corral.model.images import parse_image
from corral.model.pods import Backing, Container, Pod, Shelf
from corral.model.spec import JobSpec, Role
from corral.service import logins, pod_contents
from corral.service.callers import Caller
from corral.service.objects import Objects
from corral.service.pod_contents import Contents, Lacking
from corral.service.pod_facts import Facts
from corral.service.volumes import Volumes


@dataclass(frozen=True, slots=True)
class Pods:
    objects: Objects
    volumes: Volumes

    def settle(self, caller: Caller, spec: JobSpec) -> tuple[JobSpec, list[str]]:
        """The spec has its queue."""
        warnings: list[str] = []
        for role in spec.roles:
            if role.pod:
                self.check_consent(caller, role.pod)
                warnings += self._check(caller, spec, role, role.pod)
        return spec, warnings

    def check_consent(self, caller: Caller, pod: Pod) -> None:
        paths = ["hostPath" for shelf in pod.shelves if shelf.backing is Backing.HOST]
        if (fields := pod.host_access or paths[:1]) and not caller.admin:
            raise Forbidden(
                f"The pod reaches the machine, through {', '.join(fields)}, and that needs an admin's consent. "
                "Take it out, or ask an admin to submit the job."
            )

    def volume_of(self, queue: str, shelf: Shelf) -> str:
        if (name := self.objects.volume_of(queue, shelf.source)) is None:
            raise Lacking(
                f"its pod needs the PersistentVolumeClaim {quoted(shelf.source)}, and there is none in queue {queue}",
                f"Make it first, with: corral apply -n {queue} -f FILE",
            )
        return name

    def may_borrow(self, caller: Caller, queue: str, shelf: Shelf) -> bool:
        """Whether the name of this claim is looked up in the cluster, since the queue has none of it."""
        return bool(self.volumes.cluster and caller.admin and not self.objects.volume_of(queue, shelf.source))

    def _check_claim(self, caller: Caller, queue: str, shelf: Shelf) -> list[str]:
        cluster = self.volumes.cluster
        if cluster and self.may_borrow(caller, queue, shelf) and cluster.has_outside_claim(shelf.source):
            return []
        if (name := self.volume_of(queue, shelf)) not in self.volumes.register:  # the same `apply` makes it
            return []
        return self.volumes.warnings(caller, name)

    def _check(self, caller: Caller, spec: JobSpec, role: Role, pod: Pod) -> Iterator[str]:
        queue = spec.queue or ""
        outside = cluster.outline if (cluster := self.volumes.cluster) and caller.admin else None
        contents = Contents(self.objects, caller.name, queue, Facts(role), outside)
        for container in pod_contents.containers(role, pod):
            if role.image:
                parse_image(container.image)
            _check_mounts(container, pod)
            contents.filled_in(container, {}, dict.fromkeys(spec.stored_secrets, "") | dict(role.env))
        for shelf in pod_contents.shelves(role, pod):
            contents.files(shelf)
            if shelf.backing is Backing.CLAIM:
                yield from self._check_claim(caller, queue, shelf)
        for name in pod.pull_secrets if role.image else ():
            if (secret := contents.bundle("Secret", name)) is None:
                yield f"You have no Secret {quoted(name)} in queue {queue}, so imagePullSecrets gives no login."
            elif secret.identity.namespace and not any(logins.entries(secret)):  # the cluster's own are not read
                yield f"The Secret {name} of imagePullSecrets holds no login. It needs the key .dockerconfigjson."


def _check_mounts(container: Container, pod: Pod) -> None:
    names = {shelf.name for shelf in pod.shelves}
    for mount in container.mounts:
        if mount.shelf not in names:
            raise Refusal(f"Container {container.name} mounts {quoted(mount.shelf)}, which is not among its volumes.")
        if re.fullmatch(r"/|/(\.corral|proc)(/.*)?", mount.target) or not mount.target.isprintable():
            raise Refusal(f"Volume {mount.shelf} cannot be at {quoted(mount.target)}. Name a folder like /data.")
        if pod_contents.leads_out(mount.sub_path):
            raise Refusal(f"The subPath {quoted(mount.sub_path)} leads out of its volume. Write it like runs/first.")
