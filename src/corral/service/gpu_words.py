"""The alerts about GPUs, in words."""

from collections.abc import Sequence

from corral.formats.hiding import hide_in_name
from corral.model.alerts import AlertKind, Trouble
from corral.model.cluster import Node
from corral.model.gpus import GpuBook, Stray
from corral.model.job import JobId
from corral.model.quantities import counted, round_size

MOST_LISTED, LONGEST_COMMAND = 10, 300
_OF_HEIRS = "nvidia-smi does not show this: the forks of a program that has ended keep its memory until all are gone."


def fault(book: GpuBook, node: str, gpu: int, why: str, job: JobId | None) -> Trouble:
    card = next((card for card in book.cards if card.number == gpu and card.uuid), None)
    lines = [
        f"It is the {card.model} with the UUID {card.uuid}." if card else "",
        "It is out of service. The rest of the node works on.",
        f"Job {job} still has it, and its results may be wrong." if job else "",
        "Look for NVRM in the kernel's log, and reset the GPU or reboot.",
        f"Then put it back: corral node resume {node} --gpu {gpu}",
    ]
    title = f"GPU {gpu} of node {node} {why}"
    return Trouble(AlertKind.GPU, book.key(gpu), title, "\n".join(filter(None, lines)), node)


def driver(failure: str) -> Trouble:
    detail = "No GPU is handed out until it works again. If it was upgraded, reboot.\nTo check it: corral doctor"
    return Trouble(AlertKind.GPU, "driver", f"NVIDIA's driver fails: {failure}", detail)


def unallocatable(node: Node) -> Trouble:
    whole = node.capacity.gpus
    title = f"Node {node.name} offers only {whole - len(node.withheld)} of its {counted(whole, 'GPU')}"
    detail = (
        f"Kubernetes holds back {counted(len(node.withheld), 'GPU')}: the device plugin has found a fault, or is down. "
        "The rest of the node works on.\nThe log of that plugin's pod on the node says which GPU it is, and why."
    )
    return Trouble(AlertKind.GPU, f"node {node.name}", title, detail, node.name)


def strays(node: str, account: str | None, found: Sequence[Stray], user: str | None) -> Trouble:
    """Those of one Unix account on one node."""
    gpus, pids = sorted({one.gpu for one in found}), {one.pid for one in found}
    who = ("A process" if len(pids) == 1 else f"{len(pids)} processes") + (f" of {account}" if account else "")
    which = f"GPU{'s' * (len(gpus) > 1)} {', '.join(map(str, gpus))} of node {node}"
    jobs = {(one.job, one.outlives_job) for one in found}
    job, outlives = jobs.pop() if len(jobs) == 1 else (None, False)
    when = "outside any job" if not job else f"after job {job}" if outlives else f"beyond what job {job} was given"
    lines = [
        *map(_process, found[:MOST_LISTED]),
        *[f"And {len(found) - MOST_LISTED} more."] * (len(found) > MOST_LISTED),
        *[_OF_HEIRS] * any(one.is_heir for one in found),
        "No new job gets a GPU while it is held. To allow a program, list it under alerts.ignore_processes.",
    ]
    title = f"{who} hold{'s' * (len(pids) == 1)} {which} {when}"
    return Trouble(AlertKind.STRAY, f"{node}/{account or ''}", title, "\n".join(lines), node, user=user)


def _process(one: Stray) -> str:
    where = f"GPU {one.gpu}, pid {one.pid}" + (f", {round_size(one.memory)}" if one.memory else "")
    if one.command is None:
        return f"{where}: the server cannot see this process. It may be outside the server's container."
    command = hide_in_name(one.command[: 10 * LONGEST_COMMAND])
    command = command[:LONGEST_COMMAND] + "..." * (len(command) > LONGEST_COMMAND)
    return f"{where}: " + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in command)
