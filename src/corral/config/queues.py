"""A queue's keys, as `corral.yaml` has them and as `corral queue` changes them."""

import json
from collections.abc import Mapping
from dataclasses import replace

from corral.config.schema import QueueSection, QuotaSection, parse_name
from corral.documents import Path, Report, Unreadable, in_order, parse, validate
from corral.model.cluster import Queue
from corral.model.errors import Refusal
from corral.model.quantities import format_duration
from corral.model.resources import Quota, describe_amount

_QUOTAS = {"guarantee": "In the guarantee: ", "max": "In the maximum: "}  # the two have the same keys


def laid_over(queue: Queue, section: QueueSection, report: Report, path: Path) -> Queue:
    """The queue with the keys that the section states."""
    stated = {key: getattr(section, key) for key in section.model_fields_set & set(section.known_keys())}
    for key, value in stated.items():
        if isinstance(value, QuotaSection):
            stated[key] = Quota(value.gpus, value.cpus, value.memory)
    queue = replace(queue, **stated)
    try:
        parse_name(queue.name)
    except Refusal as refusal:
        report.error(path, f"queue {refusal}")
    if queue.default_time and queue.max_time and queue.default_time > queue.max_time:
        usual, most = format_duration(queue.default_time), format_duration(queue.max_time)
        report.error((*path, "default_time"), f"default_time {usual} is longer than max_time {most}.")
    for kind, amount in queue.guarantee.stated.items():
        if amount > (limit := queue.max.stated.get(kind, amount)):
            promised, allowed = describe_amount(kind, amount), describe_amount(kind, limit)
            report.error((*path, "guarantee"), f"The guarantee of {promised} is above the max of {allowed}.")
    return queue


def changed(queue: Queue, keys: Mapping[str, object], check: bool = True) -> Queue:
    """The queue with these keys, read as the file's are."""
    lines = ",\n".join(json.dumps({key: value})[1:-1] for key, value in keys.items())  # so a line tells its key
    try:
        (document,), problems = parse(f"{{{lines}}}")
    except Unreadable as fault:
        raise Refusal("\n".join(problem.message for problem in fault.problems)) from None
    report = Report(document)
    section = validate(report, QueueSection)
    places = {line: _QUOTAS.get(key, "") for line, key in enumerate(keys, 1)}
    report.errors[:] = (replace(one, message=places.get(one.line or 0, "") + one.message) for one in report.errors)
    queue = laid_over(queue, section, report, ())
    if check and (errors := in_order([*problems, *report.errors])):
        raise Refusal("\n".join(problem.message for problem in errors))
    return queue
