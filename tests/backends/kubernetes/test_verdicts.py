import pytest

from corral.backends.kubernetes.tasks.notices import Notice
from corral.backends.kubernetes.tasks.verdicts import look_at
from corral.diagnosis import Case, examine
from corral.model.spec import Role
from tests.nodes import statuses
from tests.nodes.statuses import running, stamp, terminated, waiting

NOW = 2e9
NO_PROGRAM = (
    "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: "
    'unable to start container process: exec: "{}": {}: unknown'
)


def ended(code, reason=None, message=None):
    return terminated({}, code, reason, message)


def pod(main, first=None, failure=None, disruption=None, deleted_at=None, beside=None):
    containers = [{"name": "main", "image": "i", "resources": {"limits": {"memory": "1Gi"}}}]
    spec = {"nodeName": "a", "containers": containers + [{"name": "proxy", "image": "i"}] * bool(beside)}
    spec["initContainers"] = [{"name": "first", "image": "i"}] * bool(first)
    made = {"metadata": {"uid": "1"}, "spec": spec, "status": {}}
    made["status"] = statuses.status(
        made, {"first": first or {}, "main": main, "proxy": beside or {}}, None, stamp(), failure
    )
    if disruption:
        made["status"]["conditions"].append({"type": "DisruptionTarget", "status": "True", "reason": disruption})
    if deleted_at:
        made["metadata"] |= {"deletionTimestamp": stamp(deleted_at + 30), "deletionGracePeriodSeconds": 30}
    return made


def sight_of(made):
    return look_at(made, ("first", "main") if made["spec"]["initContainers"] else ("main",), NOW)


@pytest.mark.parametrize(
    ("made", "code", "diagnosis"),
    [
        (pod(ended(0)), 0, None),
        (pod(ended(3)), 3, "user_error"),
        (pod(ended(3), beside=running()), 3, "user_error"),
        (pod(ended(3), beside=statuses.backing_off("x")), 3, "user_error"),
        (pod(ended(137, "OOMKilled")), 137, "out_of_memory"),
        (pod(ended(0, "OOMKilled")), 0, None),
        (pod(ended(137), failure=("Evicted", statuses.EVICTED)), 137, "evicted"),
        (pod(ended(0), failure=("Evicted", statuses.EVICTED)), 0, "evicted"),
        (pod(ended(137), failure=("Evicted", "Pod ephemeral local storage usage exceeds the total")), 137, "disk_full"),
        (pod(ended(143), failure=("DeadlineExceeded", statuses.LATE)), 143, "time_limit"),
        (pod(statuses.never_ran(), failure=("OutOfcpu", "Pod was rejected")), None, "stalled"),
        (pod(ended(0), deleted_at=1000), 0, "lost"),
        (pod(ended(0), deleted_at=NOW), 0, None),
        (pod(ended(143), disruption="EvictionByEvictionAPI", deleted_at=1000), 143, "evicted"),
        (pod(ended(143), disruption="PreemptionByScheduler", deleted_at=1000), 143, "evicted"),
        (pod(ended(143), disruption="DeletionByTaintManager", deleted_at=1000), 143, "node_lost"),
        (pod(ended(255, "Unknown")), None, "lost"),
        (pod(ended(128, "StartError", NO_PROGRAM.format("x", "executable file not found"))), 127, "command_not_found"),
        (pod(ended(128, "StartError", NO_PROGRAM.format("./x", "permission denied"))), 126, "permission_denied"),
        (pod(ended(128, "StartError", NO_PROGRAM.format("/bin/sh", "no such file"))), None, "not_started"),
        (pod(waiting("PodInitializing"), first=ended(4)), 4, "not_started"),
        (pod(statuses.backing_off("x")), None, "image_pull"),
        ({"metadata": {}, "spec": {"initContainers": []}, "status": {"phase": "Succeeded"}}, 0, None),
    ],
)
def test_the_end_of_a_pod_gets_its_code_and_its_cause(made, code, diagnosis):
    exit = sight_of(made).exit
    finding = examine(Case(exit, Role()))
    assert (exit.code, finding and finding.code) == (code, diagnosis)


def test_a_full_empty_dir_is_told_from_the_pods_disk_limit():
    exit = sight_of(pod(ended(137), failure=("Evicted", 'Usage of EmptyDir volume "w" exceeds the limit "5Mi".'))).exit
    finding = examine(Case(exit, Role()))
    assert (finding.code, finding.message) == ("disk_full", "went over the sizeLimit of an emptyDir.")


def test_a_failed_pull_gives_the_registry_s_reason_and_only_a_passing_one_is_the_platform_s_fault():
    lasting, passing = (sight_of(pod(statuses.backing_off("x", why))).exit for why in ("not found", "i/o timeout"))
    assert (lasting.detail, passing.detail) == ("not found", "i/o timeout")
    assert [examine(Case(one, Role())).blame for one in (lasting, passing)] == ["job", "platform"]


def test_a_failed_container_is_not_judged_before_its_pod_says_why():
    made = pod(ended(137))
    made["status"]["phase"] = "Running"
    assert sight_of(made).exit is None


@pytest.mark.parametrize(("reason", "cause"), [("Evicted", "lost"), ("DeadlineExceeded", "time_limit")])
def test_a_container_that_its_kubelet_has_lost_track_of_has_still_run(reason, cause):
    made = pod(statuses.never_ran(), failure=(reason, "it is over"))
    assert look_at(made, ("main",), NOW, has_started=True).exit.cause == cause
    made["status"]["containerStatuses"][0]["lastState"] = ended(137, "ContainerStatusUnknown")
    assert sight_of(made).exit.cause == cause


def test_a_sidecar_that_cannot_be_pulled_ends_the_task_that_waits_for_it():
    exit = look_at(pod(waiting("PodInitializing"), statuses.backing_off("x", "not found")), ("main",), NOW).exit
    assert (exit.cause, exit.detail) == ("image_pull", "init container first: not found")


def test_a_task_starts_with_its_own_container():
    first, own = sight_of(pod(waiting("PodInitializing"), running())), sight_of(pod(running(), ended(0)))
    assert (first.begun, first.started_at, first.hindrance.code) == (("first",), None, "init")
    assert (own.begun, bool(own.started_at), own.hindrance) == (("first", "main"), True, None)


@pytest.mark.parametrize(
    ("message", "lasts"),
    [
        ("exceeded quota: all, requested: pods=1, used: pods=1, limited: pods=1", False),
        ("status unknown for quota: all, resources: pods", False),
        ('error looking up service account a/default: serviceaccount "default" not found', False),
        ("maximum cpu usage per Container is 1, but limit is 2", True),
        ('violates PodSecurity "restricted:latest": runAsNonRoot != true', True),
    ],
)
def test_only_a_refusal_that_lasts_ends_a_task(message, lasts):
    notice = Notice("FailedCreate", f'Error creating: pods "corral-1" is forbidden: {message}')
    assert notice.refusal == (f"Kubernetes refused its pod: {message}" if lasts else None)
