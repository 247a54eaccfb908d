"""Why a job could never start, with the largest size that would."""

from dataclasses import replace

from corral.model.affinity import Match
from corral.model.cluster import Node, Queue
from corral.model.errors import quoted
from corral.model.quantities import counted, round_size
from corral.model.resources import Quota, Resources, describe_amount
from corral.scheduling.nodes import Host, Nodes
from corral.scheduling.requests import Needs


def explain(idle: Nodes, queue: Queue, needs: Needs, members: Nodes | None = None) -> str | None:
    """`members` are the real nodes, where `idle` is a quota."""
    needs = needs._replace(shunned=frozenset())
    for nodes in filter(None, (idle, members)):
        if nodes.place(needs) is None:
            return (
                _over_quota(nodes.quota, needs) if nodes.quota else _tainted(nodes, needs) or _too_large(nodes, needs)
            )
    return _over_limits(queue, needs.total)


def _over_quota(quota: Host, needs: Needs) -> str:
    kind, asked, most = next(
        one for one in zip(Resources._fields, needs.total, quota.capacity, strict=True) if one[1] > one[2]
    )
    allowed = f"at most {describe_amount(kind, most)}" if most else "none"
    return f"It needs {describe_amount(kind, asked)}, and the quota of namespace {quota.name} allows {allowed}."


def _tainted(idle: Nodes, needs: Needs) -> str | None:
    """Where it would fit but for taints."""
    if not any(host.node.taints for host in idle.open):
        return None
    for name, need in Nodes(replace(host.node, taints=()) for host in idle.open).place(needs) or ():
        if taint := idle.by_name[name].node.barrier(needs.tolerations, need.gpus):
            return (
                f"It fits only with nodes whose taints it does not tolerate: node {name} has {quoted(taint)}. "
                "If that node is meant for this job, add the taint to the job's tolerations."
            )
    return None


def _over_limits(queue: Queue, total: Resources) -> str | None:
    for whose, limit in (("", queue.max), (" for each user", Quota(queue.gpus_per_user))):
        for kind, most in limit.stated.items():
            if (asked := total.amounts()[kind]) > most:
                allowed = describe_amount(kind, most)
                return f"It needs {describe_amount(kind, asked)}, and queue {queue.name} runs at most {allowed}{whose}."
    return None


def _too_large(idle: Nodes, needs: Needs) -> str:
    if not idle.open:
        return "No node takes jobs." if idle.hosts else "The cluster has no nodes. Submit it again when one has joined."
    for need, count in needs.shape:
        if not (hosts := [host for host in idle.open if host.suits(needs, need)]):
            return _no_match(idle, needs, need)
        kind = "node" if len(hosts) == len(idle.open) else "matching node"
        room = sum(host.capacity.room_for(need) for host in hosts)
        if not room and any(host.node.capacity.holds(need._replace(tasks=0)) for host in hosts):
            return f"No {kind} that is large enough allows another pod."
        if not room:
            return f"No {kind} can hold a task with {need}. {_largest(need, hosts)}"
        if needs.spread and (able := sum(host.capacity.room_for(need) > 0 for host in hosts)) < count:
            return f"It needs {count:,} nodes with {need} each, and the cluster has {able:,} such."
        if room < count:
            full = " A node allows only so many pods." * any(
                host.capacity.room_for(need._replace(tasks=0)) > host.capacity.tasks for host in hosts
            )
            return f"The {kind}s hold at most {counted(room, 'task')} with {need} each, not {count:,}.{full}"
    if needs.spread and (tasks := sum(count for _, count in needs.shape)) > len(idle.open):
        return f"It needs {tasks:,} nodes, and the cluster has {len(idle.open):,}."
    return f"The nodes cannot hold all tasks at once: they need {needs.total}, and the nodes have {idle.free}."


def _no_match(idle: Nodes, needs: Needs, need: Resources) -> str:
    nodes = [host.node for host in idle.open]
    if needs.gpu_model and need.gpus and not any(node.has_gpu_model(needs.gpu_model) for node in nodes):
        models = ", ".join(sorted({node.gpu_model for node in nodes if node.gpu_model})) or "none"
        return f"No node has the GPU model {quoted(needs.gpu_model)}. The models are: {models}."
    for key, value in needs.labels:
        if not any(node.has_label(key, value) for node in nodes):
            return f"No node has the label {quoted(f'{key}={value}')}.{_values(nodes, key)}"
    if choice := needs.choice:
        if choice.affinity and all(unmet := [_unmet(nodes, term) for term in choice.affinity]):
            return " ".join(["No node meets its affinity.", *list(dict.fromkeys(unmet))[:3]])
        if (most := max(node.capacity.memory for node in nodes)) < choice.memory:
            return f"No node has {round_size(choice.memory)} of memory. The most is {round_size(most)}."
        if (most := max(node.gpu_memory or choice.gpu_memory for node in nodes)) < choice.gpu_memory:
            return f"No node has GPUs with {round_size(choice.gpu_memory)}. The most is {round_size(most)}."
        if not any(map(choice.takes, nodes)):
            return "None of the nodes that it allows takes jobs and has the memory that it asks for."
    if any(node.barrier(needs.tolerations, need.gpus) for node in nodes):
        return "No node whose taints it tolerates has all that it asks for."
    return "No single node has all the labels and the GPU model that it asks for."


def _unmet(nodes: list[Node], term: tuple[Match, ...]) -> str:
    """Empty if a node meets the term."""
    for match in term:
        if not any(node.meets(match) for node in nodes):
            return f"None has {quoted(match)}.{_values(nodes, match.key) or ' None has that label.'}"
    if not term:
        return "An empty term fits no node."
    if any(all(map(node.meets, term)) for node in nodes):
        return ""
    return f"None has all of {' and '.join(map(quoted, term[:5]))}{' and more' * (len(term) > 5)}."


def _values(nodes: list[Node], key: str) -> str:
    values = sorted({value for node in nodes if (value := node.label(key)) is not None})
    return f" Its values are: {', '.join(values[:20])}{' and more' * (len(values) > 20)}." if values else ""


def _largest(need: Resources, hosts: list[Host]) -> str:
    if need.gpus and not any(host.capacity.gpus for host in hosts):
        return "None has a GPU: the largest size that fits is 0 GPUs."

    def nearness(host: Host) -> list[float]:
        return sorted(min(1, have / amount) for have, amount in zip(host.capacity, need, strict=True) if amount)

    host = max(hosts, key=nearness)
    return f"The largest size that fits is {host.capacity}, on node {host.name}."
