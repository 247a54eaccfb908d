"""How often a Pod, a Job and a Deployment run their pod."""

from dataclasses import replace
from typing import Any

from corral.formats.kubernetes.parts import Part
from corral.formats.kubernetes.placement import read_match
from corral.formats.kubernetes.pods import read_pod
from corral.formats.kubernetes.reach import OUTSIDE
from corral.model.errors import quoted
from corral.model.pods import Giver, Source, Variable
from corral.model.spec import MAX_RETRIES, MAX_TASKS, JobSpec

BACKOFF_LIMIT = 6
INDEX = Variable(
    "JOB_COMPLETION_INDEX", Source(Giver.TASK, key="metadata.annotations['batch.kubernetes.io/job-completion-index']")
)
# What Corral does anyway.
_IGNORE_DISRUPTIONS = [
    {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", **status}]}]}
    for status in ({}, {"status": "True"})
]
_OTHER_RULES = {
    "podFailurePolicy": "Every failure counts against backoffLimit, but no preemption does.",
    "successPolicy": "A Job succeeds when all its completions have.",
    "backoffLimitPerIndex": "Use backoffLimit, which counts the failures of all indexes.",
    "maxFailedIndexes": "Use backoffLimit, which counts the failures of all indexes.",
}


def read_bare_pod(manifest: Part) -> JobSpec:
    job, spec = read_pod(manifest), manifest.part("spec")
    for main in spec.parts("containers")[:1]:
        job = replace(job, interactive=main.flag("stdin"), terminal=main.flag("tty"))
    policy = spec.text("restartPolicy") or "Always"
    return _with_role(job, renews=policy == "Always", task_retries=MAX_RETRIES if policy == "OnFailure" else 0)


def read_job(manifest: Part) -> JobSpec:
    spec = manifest.part("spec")
    indexed, pod = "completionMode" in spec, spec.part("template", "spec")
    job = read_pod(spec.part("template"), (INDEX,) if indexed else ())
    _warn_of_input(pod)
    if "restartPolicy" not in pod and pod.values and not _is_misplaced(spec, "restartPolicy"):
        pod.error("restartPolicy", "A Job's pod needs restartPolicy: Never or OnFailure, beside its containers.")
    for key in spec.stated(" ".join(_OTHER_RULES)):
        if spec.values[key] not in _IGNORE_DISRUPTIONS:
            spec.error(key, f"Corral cannot honour {key}. Remove it. {_OTHER_RULES[key]}")
    for key in spec.stated("managedBy"):
        spec.warn(key, f"{key} has no effect: Corral runs the Job.")

    completions, parallelism = spec.number("completions"), spec.values.get("parallelism", 1)
    if completions == 0:
        spec.error("completions", "completions 0 leaves nothing to run. The least is 1.")
    if indexed and completions is None and "parallelism" in spec:
        spec.error("completions", "An Indexed Job needs completions: the number of its indexes.")
    if not parallelism:
        spec.warn("parallelism", "parallelism 0 runs no pod, so the Job is held. Once resumed, it runs one at a time.")
    tasks = _tasks(spec, "parallelism" if completions is None else "completions")
    is_work_queue = completions is None and tasks > 1  # the first pod that succeeds has found the queue empty
    return replace(
        _with_role(job, replicas=tasks, min_succeeded=1 if is_work_queue else None),
        max_running=parallelism or 1,
        failure_budget=spec.number("backoffLimit", BACKOFF_LIMIT),
        deadline=spec.number("activeDeadlineSeconds"),
        listed_for=spec.number("ttlSecondsAfterFinished"),
        start_held=spec.flag("suspend") or not parallelism,
    )


def read_deployment(manifest: Part) -> JobSpec:
    spec = manifest.part("spec")
    job, pod = read_pod(spec.part("template")), spec.part("template", "spec")
    _warn_of_input(pod)
    _check_selector(spec)
    if "restartPolicy" in pod:
        pod.error("restartPolicy", "A Deployment's pods always restart. Remove restartPolicy, or make it a Job.")
    if "activeDeadlineSeconds" in pod:
        pod.error("activeDeadlineSeconds", "A Deployment's pods have no deadline. Remove it, or make it a Job.")
    for key in spec.stated("paused minReadySeconds revisionHistoryLimit progressDeadlineSeconds"):
        spec.warn(key, f"{key} has no effect: a changed Deployment replaces all its pods at once.")
    if "rollingUpdate" in (strategy := spec.part("strategy")):
        strategy.warn(
            "rollingUpdate", "rollingUpdate has no effect: a changed Deployment replaces all its pods at once."
        )
    if idle := spec.number("replicas") == 0:
        spec.warn("replicas", "replicas 0 runs no pod, so the Deployment is held. Once resumed, it runs one.")
    return replace(_with_role(job, replicas=_tasks(spec, "replicas"), renews=True), start_held=idle)


def _with_role(job: JobSpec, **fields: Any) -> JobSpec:
    return replace(job, roles=(replace(job.roles[0], **fields),))


def _tasks(spec: Part, key: str) -> int:
    if (count := spec.number(key) or 1) > MAX_TASKS:
        spec.error(key, f"{key} {count:,} is too many. The most is {MAX_TASKS:,}. For more, use an array job.")
    return count


def _is_misplaced(spec: Part, key: str) -> bool:
    return spec.failed(key) or spec.part("template").failed(key)


def _warn_of_input(pod: Part) -> None:
    for container in pod.parts("containers"):
        for key in container.stated("stdin tty")[:1]:
            container.warn(key, f"{key} has no effect {OUTSIDE}, except in a bare Pod.")


def _check_selector(spec: Part) -> None:
    selector, metadata = spec.part("selector"), spec.part("template", "metadata")
    matches = list(map(read_match, selector.parts("matchExpressions")))
    wanted, labels = selector.part("matchLabels").values, metadata.part("labels").values
    if spec.report.errors:
        return  # a label that is missing here may only be mistyped
    if not wanted and not matches:
        spec.error("selector", "selector is empty. Repeat the template's labels under its matchLabels.")
    unmet = [key for key, value in wanted.items() if labels.get(key) != value]
    for match in matches:
        found = labels.get(match.key) in match.values if match.values else match.key in labels
        unmet += [match.key] * (found != (match.operator in ("In", "Exists")))
    if unmet:
        spec.error(
            "selector", f"selector does not match the label {quoted(unmet[0])} of the template. Make them agree."
        )
