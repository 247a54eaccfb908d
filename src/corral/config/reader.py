"""From the bytes of `corral.yaml` to `Settings`."""

import re
from collections.abc import Iterable, Mapping, Sequence

from corral.config.schema import ConfigFile, NodeSection, QueueSection, parse_name
from corral.config.settings import NodeSettings, Settings
from corral.documents import Problem, Report, Unreadable, decode, in_order, parse, validate
from corral.model.errors import Refusal, quoted
from corral.model.quantities import format_duration
from corral.model.resources import Queue

# People write an IPv6 address as they do in a URL, and YAML would take its bracket for the start of a list.
_BARE_IPV6 = re.compile(r"^(listen: +)(\[[0-9A-Fa-f:.]+\]:\d+)(?=\s|$)", re.MULTILINE)


def read_config(data: bytes, file_name: str) -> Settings:
    """Raises a `Refusal` with a line for each error."""
    try:
        documents, problems = parse(_BARE_IPV6.sub(r'\1"\2"', decode(data)))
    except Unreadable as fault:
        raise _refusal(fault.problems, file_name) from None
    settings = Settings()
    if documents:
        report = Report(documents[0])
        settings = _settings(report)
        problems += report.errors
    if len(documents) > 1:
        problems.append(Problem(documents[1].place.line, "A second document starts here. Remove the --- above."))
    if problems:
        raise _refusal(problems, file_name)
    return settings


def _refusal(problems: Iterable[Problem], file_name: str) -> Refusal:
    return Refusal("\n".join(problem.at(file_name) for problem in in_order(problems)))


def _settings(report: Report) -> Settings:
    file, defaults = validate(report, ConfigFile), Settings()
    return Settings(
        listen=file.listen or defaults.listen,
        nodes=defaults.nodes if file.nodes is None else _nodes(report, file.nodes),
        queues=_queues(report, file.queues) if file.queues else defaults.queues,
        stop_grace=defaults.stop_grace if file.stop_grace is None else file.stop_grace,
    )


def _nodes(report: Report, nodes: Sequence[NodeSection]) -> tuple[NodeSettings, ...]:
    if not nodes:
        report.error(("nodes",), "nodes is empty, so no job could run. Leave it out to use this machine.")
    names = set()
    for position, node in enumerate(nodes):
        if node.name and node.name in names:
            report.error(("nodes", position, "name"), f"Two nodes are named {quoted(node.name)}.")
        names.add(node.name)
    return tuple(NodeSettings(node.name, node.cpus, node.memory, node.gpus, node.gpu_model) for node in nodes)


def _queues(report: Report, queues: Mapping[str, QueueSection]) -> tuple[Queue, ...]:
    default, *others = [name for name, queue in queues.items() if queue.default] or [next(iter(queues))]
    for name in others:
        report.error(("queues", name, "default"), f"Only one queue can be the default, and {quoted(default)} is.")
    for name, queue in queues.items():
        try:
            parse_name(name)
        except Refusal as refusal:
            report.error(("queues", name), f"queue {refusal}")
        if queue.default_time and queue.max_time and queue.default_time > queue.max_time:
            report.error(
                ("queues", name, "default_time"),
                f"default_time {format_duration(queue.default_time)} is longer than "
                f"max_time {format_duration(queue.max_time)}.",
            )
    return tuple(Queue(name, name == default, queue.default_time, queue.max_time) for name, queue in queues.items())
