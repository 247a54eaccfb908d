"""Finding what `get`, `describe` and `delete` name. It blocks on the database, and any thread may ask."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from corral.model import kinds, workloads
from corral.model.errors import NotFound, quoted
from corral.model.job import Job, JobId
from corral.model.kinds import NAMESPACE, NODE, POD, STORED, Target
from corral.model.objects import CONFIG, SECRET, Stored
from corral.model.pods import Bundle
from corral.model.volumes import ClaimState
from corral.model.workloads import TaskPod
from corral.service import rights
from corral.service.callers import Caller
from corral.service.cluster import NodeUse, QueueUse
from corral.service.directory import RECENT
from corral.service.discretion import shown_to
from corral.service.objects import Objects
from corral.service.site import Site
from corral.store.reader import JobFilter, Reader

MAX_LISTED = 5000  # jobs, and pods


@dataclass(frozen=True, slots=True)
class Found:
    kind: str
    name: str
    thing: Job | TaskPod | Stored | NodeUse | QueueUse
    queue: str | None = None
    user: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    values: Bundle | None = None
    state: ClaimState | None = None  # of a claim that is a cluster's

    @property
    def job(self) -> Job | None:
        return (
            self.thing.job if isinstance(self.thing, TaskPod) else self.thing if isinstance(self.thing, Job) else None
        )

    @property
    def uid(self) -> str:
        """It differs from that of an earlier or a later object of the name."""
        made = self.thing.created_at if isinstance(self.thing, Stored) else self.job.id if self.job else ""
        return f"{self.kind}/{self.queue or ''}/{self.name}/{made}"


class Inventory:
    """One caller's look. Without a namespace it covers their default queue, and what is theirs in any other."""

    def __init__(
        self, caller: Caller, site: Site, reader: Reader, objects: Objects, fixtures: Sequence[Found], everywhere: bool
    ) -> None:
        self._caller, self._site, self._reader, self._objects = caller, site, reader, objects
        self._fixtures, self._everywhere, self._now = fixtures, everywhere, time.time()
        self._stored_in = cache(partial(objects.listing, None if caller.admin else caller.name))
        self._listings: dict[str | None, list[Job]] = {}
        usable = [queue.name for queue in site.queues.values() if rights.may_submit(caller, queue)]
        self._usable, self.home = usable, usable[0] if len(usable) == 1 else site.queue(None).name
        self.expired: set[int] = set()
        self.cut_short = False

    def find(self, target: Target) -> list[Found]:
        """A name that is in several queues means that in the default one."""
        queue = None if target.namespace is None else self._site.queue(self._site.queue_named(target.namespace)).name
        found = list(self._candidates(target, queue)) if (target.name or "").isprintable() else []
        if queue is None and not self._everywhere:
            found = [one for one in found if one.queue in (None, self.home) or one.user == self._caller.name]
        self.cut_short |= len(found) > MAX_LISTED
        found = sorted(found[:MAX_LISTED], key=lambda one: (one.queue or "", _in_natural_order(one.name)))
        if target.name is None:
            return found
        if not found:
            where = "" if target.kind in (NODE, NAMESPACE) else f" in namespace {queue or self.home}"
            raise NotFound(f"{kinds.resource(target.kind, plural=True)} {quoted(target.name)} not found{where}.")
        preferences: list[Callable[[Found], object]] = [
            lambda one: self._everywhere or one.queue == self.home,
            lambda one: one.job and one.job.spec.identity,
            lambda one: self._everywhere or one.user == self._caller.name,
        ]
        for preference in preferences:
            found = list(filter(preference, found)) or found
        return found

    def _candidates(self, target: Target, queue: str | None) -> Iterator[Found]:
        if target.kind in STORED:
            yield from self._stored(target, queue)
        elif target.kind in (NODE, NAMESPACE):
            yield from (one for one in self._fixtures if one.kind == target.kind and target.name in (None, one.name))
        elif target.kind == POD:
            yield from self._pods(target.name, queue)
        else:
            jobs = [job for job in self._jobs(target.name, queue) if workloads.kind_of(job) == target.kind]
            for job, name in zip(jobs, _unique_names(jobs), strict=True):
                if target.name in (None, job.name, workloads.numbered_name(job), str(job.id)):
                    yield Found(target.kind, name, job, job.queue, job.user, workloads.labels_of(job))

    def _stored(self, target: Target, queue: str | None) -> Iterator[Found]:
        caller = self._caller
        if queue and target.kind != SECRET:
            rights.queue_for(caller, self._site, queue)
        for name in [queue] if queue else list(self._site.queues) if target.kind == SECRET else self._usable:
            for one in self._stored_in(name, target.kind):
                if target.name in (None, one.name):
                    yield Found(one.kind, one.name, one, name, one.user, one.identity.labels)

    def with_values(self, found: Found) -> Found:
        if found.kind == CONFIG or (found.kind == SECRET and found.user == self._caller.name):
            return replace(
                found, values=self._objects.bundle(found.user or "", found.queue or "", found.kind, found.name)
            )
        return found

    def _pods(self, name: str | None, queue: str | None) -> Iterator[Found]:
        jobs, count = self._jobs(name, queue), 0
        bare = [job for job in jobs if workloads.kind_of(job) == POD]
        renamed = {job.id: unique for job, unique in zip(bare, _unique_names(bare), strict=True)}
        for job in jobs:
            wanted = None if name is None else workloads.pod_named(job, name)
            if name is not None and not wanted:
                continue
            for part in self._elements(job, wanted[0] if wanted else None) if job.array else [job]:
                labels = {role.name: workloads.pod_labels(part, role) for role in part.spec.roles}
                for pod in workloads.pods_of(part):
                    if wanted is None or wanted[1] == pod.label:
                        shown = renamed.get(job.id, pod.name) if pod.name == job.name else pod.name
                        yield Found(POD, shown, pod, job.queue, job.user, labels[pod.role.name])
                        if (count := count + 1) > MAX_LISTED:
                            self.cut_short = True
                            return

    def _elements(self, array: Job, only: JobId | None) -> list[Job]:
        """Those that have started."""
        wanted = JobFilter(elements_of=array.id.number, limit=MAX_LISTED + 1)
        ids = [only] if only else [one.id for one in self._reader.listing(wanted)]
        return [shown_to(self._caller, job) for job in map(self._reader.job, ids) if job]

    def _jobs(self, name: str | None, queue: str | None) -> list[Job]:
        if name is None and queue in self._listings:
            return self._listings[queue]
        whole = JobId.parse(name or "")
        among = None if name is None else (name, [whole.number] if whole else workloads.numbers_in(name))
        user = None if queue or self._everywhere else self._caller.name
        place = None if self._everywhere and not queue else queue or self.home
        numbers = self._reader.listed(self._now - RECENT, place, user, among, MAX_LISTED + 1)
        self.cut_short |= len(numbers) > MAX_LISTED
        stored = [job for number in numbers[:MAX_LISTED] if (job := self._reader.job(JobId(number)))]
        self.expired |= {job.id.number for job in stored if workloads.has_expired(job, self._now)}
        jobs = [shown_to(self._caller, job) for job in stored if job.id.number not in self.expired]
        if name is None:
            self._listings[queue] = jobs
        return jobs


def _unique_names(jobs: Sequence[Job]) -> Iterator[str]:
    """A manifest's object keeps its name when a job of another format has it too."""
    everybody = Counter((job.queue, job.name) for job in jobs)
    manifests = Counter((job.queue, job.name) for job in jobs if job.spec.identity)
    for job in jobs:
        alone = (manifests if job.spec.identity else everybody)[job.queue, job.name] == 1
        yield job.name if alone and job.name == workloads.plain_name(job) else workloads.numbered_name(job)


def _in_natural_order(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in name.split("-")]
