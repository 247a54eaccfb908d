"""The `LSB_*` variables that an LSF job's script reads, and the files that some of them name."""

import posixpath
from collections import Counter

from corral.formats.lsf.layout import slots_of
from corral.model.job import Job

_MAX_HOSTS_LENGTH = 65536  # the kernel limits a variable's size. LSF too leaves LSB_HOSTS out of a large job


def of_job(job: Job, folder: str) -> dict[str, str]:
    spec, lead, element, hosts = job.spec, job.spec.roles[0], job.id.element, _hosts(job)
    slots = sum(count for _, count in hosts)
    fits = sum((len(node) + 1) * count for node, count in hosts) <= _MAX_HOSTS_LENGTH
    last = max((range(*span) for span in spec.array.indices.spans), key=lambda one: one[-1]) if spec.array else None
    outputs = {"LSB_OUTPUTFILE": lead.output, "LSB_ERRORFILE": lead.errors}
    variables = {
        "LSB_JOBID": job.id.number,
        "LSB_BATCH_JID": job.id,
        "LSB_JOBINDEX": element or 0,
        "LSB_JOBINDEX_END": last[-1] if last else None,
        "LSB_JOBINDEX_STEP": last.step if last else None,
        "LSB_JOBNAME": job.name if element is None else f"{job.name}[{element}]",
        "LSB_QUEUE": job.queue,
        "LSB_PROJECT_NAME": spec.project or "default",
        "LSB_JOBGROUP": spec.group,
        "LSB_HOSTS": " ".join(node for node, count in hosts for _ in range(count)) if fits else None,
        "LSB_MCPU_HOSTS": "".join(f"{node} {count} " for node, count in hosts),
        **dict.fromkeys(("LSB_DJOB_NUMPROC", "LSB_MAX_NUM_PROCESSORS"), slots),
        **dict.fromkeys(("LSB_SUB_USER", "LSFUSER", "LSB_JOB_EXECUSER"), job.user),
        "LSB_SUB_HOST": spec.submit_host,
        "LSB_INTERACTIVE": "Y" if spec.interactive else None,
        "LSB_RESTART": "Y" if len(job.attempts) > 1 else None,
        "LS_SUBCWD": folder,
        "LS_EXECCWD": posixpath.normpath(posixpath.join(folder, lead.workdir or "")),
        **{name: file and _filled(file.path, job) for name, file in outputs.items()},
    }
    return {name: str(value) for name, value in variables.items() if value is not None}


def files(job: Job) -> dict[str, str]:
    """A line for each slot."""
    text = "".join(f"{node}\n" * count for node, count in _hosts(job))
    return dict.fromkeys(("LSB_DJOB_HOSTFILE", "LSB_DJOB_RANKFILE"), text)


def _hosts(job: Job) -> list[tuple[str, int]]:
    """Each node with its slots, the first task's first."""
    order, slots = [role.name for role in job.spec.roles], Counter[str]()
    for task in sorted(job.tasks, key=lambda task: (order.index(task.key.role), task.key.index)):
        slots[task.placement.node] += slots_of(job.spec.role(task.key.role))
    return list(slots.items())


def _filled(path: str, job: Job) -> str:
    return path.replace("%J", str(job.id.number)).replace("%I", str(job.id.element or 0))
