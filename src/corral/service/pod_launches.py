"""Completes the launch of a task whose role has a pod."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from corral.backends.protocol import Backend, Stock, TaskLaunch
from corral.model.belongings import Secret
from corral.model.errors import Forbidden, Refusal
from corral.model.job import Job
from corral.model.pods import Backing, Container, Giver, Pod, Shelf
from corral.model.resources import Resources
from corral.model.spec import VolumeMount
from corral.model.volumes import ClusterClaim
from corral.service import environment, logins, pod_contents
from corral.service.callers import Caller
from corral.service.pod_contents import Contents, Lacking
from corral.service.pod_facts import Facts
from corral.service.pod_loans import Loans
from corral.service.pods import Pods

REMEMBERED = 1000  # jobs


class PodLaunches:
    def __init__(self, pods: Pods, backend: Backend, in_pods: bool = False) -> None:
        self._pods, self._backend, self._in_pods = pods, backend, in_pods
        self._given: dict[int, frozenset[str]] = {}  # by job: a Secret may change, or go, while its task runs

    def complete(
        self,
        plain: TaskLaunch,
        pod: Pod,
        job: Job,
        owner: Caller,
        shared_env: Mapping[str, str],
        own_env: Mapping[str, str],
        stored: Sequence[Secret],
    ) -> TaskLaunch:
        """`own_env` beats the pod's variables. A `Refusal` completes the sentence "It could not start"."""
        role, node = plain.role, next((one for one in self._backend.nodes if one.name == plain.placement.node), None)
        facts = Facts.of(job, plain.key, plain.placement, pod, node.capacity if node else Resources())
        contents = Contents(self._pods.objects, job.user, job.queue, facts)
        loans = Loans(contents, self._in_pods, owner.admin)
        above = {name: value for name, value in own_env.items() if not environment.is_reserved(name)}
        pull_secrets = [one for name in pod.pull_secrets if role.image and (one := contents.bundle("Secret", name))]

        def launch(container: Container, image: str | None, workdir: str | None) -> TaskLaunch:
            container, borrowed = loans.variables(container)
            container, env = contents.filled_in(container, {**shared_env, **plain.env}, above)
            command = (*container.command, *container.args) if container.command else ()
            login = image and (logins.from_pull_secrets(image, pull_secrets) or logins.stored_for(image, stored))
            return replace(
                plain,
                command=command,
                env={"HOSTNAME": facts.name, **plain.env, **env, **above},
                role=replace(role, command=command, image=image, workdir=workdir),
                login=login or None,
                container=replace(container, variables=borrowed),
                late=loans.late,
                stocks=stocks,
            )

        try:
            self._pods.check_consent(owner, pod)
            stocks = tuple(self._stock(one, job, owner, contents, loans) for one in pod_contents.shelves(role, pod))
            *first, main = pod_contents.containers(role, pod)
            others = tuple(launch(one, role.image and one.image, one.workdir) for one in first)
            whole = launch(main, role.image, role.workdir or main.workdir)
        except Lacking as lacking:
            raise Refusal(lacking.fault) from None
        except Forbidden:
            raise Refusal("its pod reaches the machine, and no longer has an admin's consent") from None
        init, beside = others[: len(pod.init)], others[len(pod.init) :]
        secrets, borrowed = plain.secrets | self._remember(job, contents), loans.logins(pod.pull_secrets)
        return replace(whole, init=init, beside=beside, secrets=secrets, borrowed_logins=borrowed)

    def secrets(self, job: Job) -> tuple[list[str], bool]:
        """The values that its pods have got, and False if they were launched too long ago to be sure of those."""
        if (given := self._given.get(job.id.number)) is not None:
            return list(given), True
        names = {name for role in job.spec.roles if role.pod for name in _secret_names(role.pod)}
        found = filter(None, (self._pods.objects.bundle(job.user, job.queue, "Secret", name) for name in names))
        return [value for secret in found for value in secret.data.values()], not names

    def _remember(self, job: Job, contents: Contents) -> set[str]:
        values = {value for secret in contents.secrets() for value in secret.data.values()}
        values |= {password for secret in contents.secrets() for _, _, password in logins.entries(secret)}
        if values:
            self._given[job.id.number] = self._given.get(job.id.number, frozenset()) | values
            if len(self._given) > REMEMBERED:
                del self._given[next(iter(self._given))]
        return values

    def _stock(self, shelf: Shelf, job: Job, owner: Caller, contents: Contents, loans: Loans) -> Stock:
        if shelf.backing is Backing.CLAIM and self._pods.may_borrow(owner, job.queue, shelf):
            return Stock(shelf, shelf.source, claim=ClusterClaim(shelf.source, borrowed=True))
        if shelf.backing is Backing.CLAIM:
            mount = VolumeMount(self._pods.volume_of(job.queue, shelf), "/")
            (bind,) = self._pods.volumes.binds(owner, [mount], self._backend.account(owner.account))
            return Stock(shelf, bind.source, bind.read_only, claim=bind.claim)
        if shelf.backing is Backing.FILES:
            own, borrowed = loans.files(shelf)
            return Stock(shelf, read_only=True, files=contents.files(own), borrowed=borrowed)
        return Stock(shelf, shelf.source if shelf.backing is Backing.HOST else None)


def _secret_names(pod: Pod) -> list[str]:
    sources = [variable.source for container in (*pod.init, *pod.beside, pod.main) for variable in container.variables]
    sources += [file.source for shelf in pod.shelves for file in shelf.files]
    return [source.name for source in sources if source.giver is Giver.SECRET]
