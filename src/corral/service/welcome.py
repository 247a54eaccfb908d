"""What a site has for a user: its free GPUs, their queues, and a first job to try."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from corral.model.errors import Refusal
from corral.model.job import Job
from corral.model.spec import Origin
from corral.service import rights
from corral.service.admission import JobFile, Submission
from corral.service.callers import Caller
from corral.service.cluster import ClusterService, NodeUse, QueueUse
from corral.service.jobs import JobService
from corral.service.options import Options

FIRST_JOB = """\
name: hello
cpus: 1
memory: 256Mi
run: [sh, -c, 'echo "Hello from job $CORRAL_JOB_ID on $(uname -n)."']
"""
SMALL_IMAGE = "busybox"


@dataclass(frozen=True, slots=True)
class GpuStock:
    model: str | None
    free: int  # on nodes that take new tasks
    total: int
    is_quota: bool  # of a namespace: whether the cluster has them free is not known


def gpu_stock(nodes: Iterable[NodeUse]) -> list[GpuStock]:
    """A quota that sets no limit has nothing to count."""
    free, total = Counter[tuple[str | None, bool]](), Counter[tuple[str | None, bool]]()
    for use in nodes:
        if (node := use.node).takes_jobs and (gpus := node.limits.gpus):
            total[kind := (node.gpu_model, node.is_quota)] += gpus
            free[kind] += 0 if node.drained else max(0, use.free.gpus)
    return [GpuStock(model, free[model, quota], gpus, quota) for (model, quota), gpus in total.most_common()]


def own_queues(cluster: ClusterService, caller: Caller) -> list[QueueUse]:
    """The default first."""
    own = (use for use in cluster.queues() if rights.may_submit(caller, use.queue))
    return sorted(own, key=lambda use: not use.queue.default)


async def submit_first_job(jobs: JobService, cluster: ClusterService, caller: Caller) -> tuple[Job, list[str]]:
    """In the first queue and form that the site accepts, since it may want an image or have no way to run one."""
    refusals = []
    queues = [use.queue.name for use in own_queues(cluster, caller) if not use.queue.closed]
    for options in _ways(queues or (None,)):  # without one, the default queue says why not
        submission = Submission(Origin(""), (JobFile("hello.yaml", FIRST_JOB),), options=options)
        try:
            (job,), warnings = await jobs.submit(caller, submission, None)
        except Refusal as refusal:
            refusals.append(refusal)
        else:
            return job, warnings
    raise refusals[0]


def _ways(queues: Iterable[str | None]) -> Iterator[Options]:
    for queue in queues:
        yield from (Options(queue=queue), Options(queue=queue, no_image=True), Options(queue=queue, image=SMALL_IMAGE))
