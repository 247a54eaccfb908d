"""An owner's nodes and a tenant's quota, as objects become them and as users meet them."""

import subprocess

import pytest

from corral.backends.kubernetes.capacity import amounts, machines, quotas
from corral.model.cluster import AMPLE
from corral.model.resources import Resources
from tests.control_plane import rule
from tests.harness import BIN, until
from tests.nodes.api import path

GI = 2**30
IMAGE = ("--image", "busybox")


def container(cpu, name="main", **fields):
    return {"name": name, "image": "busybox", "resources": {"requests": {"cpu": cpu}}, **fields}


def foreign(name, node=None, owner=None, **requests):
    size = {key.replace("gpu", "nvidia.com/gpu"): value for key, value in requests.items()}
    spec = {"containers": [container("0") | {"resources": {"requests": size, "limits": size}}]}
    spec |= {"nodeName": node} if node else {"schedulerName": "none"}
    return {"metadata": {"name": name, "ownerReferences": [owner] if owner else []}, "spec": spec}


SIDECAR = container("1", "side", restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "millicpus"),
    [
        ({"containers": [container("250m"), container("1.5", "other")]}, 1750),
        ({"initContainers": [container("3", "one"), container("2", "two")]}, 3000),
        ({"initContainers": [SIDECAR]}, 2000),
        ({"initContainers": [SIDECAR, container("3", "late")]}, 4000),
        ({"initContainers": [container("3", "early"), SIDECAR]}, 3000),
        ({"overhead": {"cpu": "100m"}}, 1100),
        ({"resources": {"requests": {"cpu": "5"}}, "overhead": {"cpu": "100m"}}, 5100),
        ({"resources": {"requests": {"memory": "1Gi"}}}, 1000),
    ],
)
def test_a_pod_counts_as_the_most_that_it_needs_at_one_time(spec, millicpus):
    assert amounts.of_pod({"spec": {"containers": [container("1")], **spec}}).millicpus == millicpus


def test_a_container_that_is_being_made_smaller_counts_as_it_still_is():
    pod = {"spec": {"containers": [container("1")]}, "status": {"containerStatuses": [container("2")]}}
    assert amounts.of_pod(pod) == Resources(0, 2000, 0, 1)


def test_a_heartbeat_leaves_a_node_as_it_was_and_a_passing_state_is_no_taint():
    def node(beat, *taints):
        status = {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": beat}]}
        metadata = {"name": "a", "resourceVersion": beat, "labels": {"nvidia.com/gpu.memory": "16384"}}
        spec = {"taints": [{"key": key, "effect": "NoSchedule"} for key in taints]}
        return machines.slim_node({"metadata": metadata, "spec": spec, "status": status})

    assert node("1") == node("2")
    short = node("1", "node.kubernetes.io/disk-pressure", "own")["node"]
    assert (short.closed, [taint.key for taint in short.taints]) == ("short of disk space", ["own"])
    assert short.gpu_memory == 16 * GI


def stand_in(*specs, others=()):
    slimmed = (quotas.slim_quota({"metadata": {"name": "q"}, "spec": spec}) for spec in specs)
    return quotas.stand_in("lab", quotas.bounds_of(slimmed), others, ())


def priority(operator, *values):
    return {"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("scope", "applies"),
    [
        ({}, True),
        ({"scopes": ["NotBestEffort"]}, True),
        ({"scopes": ["BestEffort"]}, False),
        ({"scopes": ["NotTerminating"]}, False),
        ({"scopeSelector": priority("In", "high")}, False),
        ({"scopeSelector": priority("Exists")}, False),
        ({"scopeSelector": priority("NotIn", "high")}, True),
        ({"scopeSelector": priority("DoesNotExist")}, True),
    ],
)
def test_a_scoped_quota_counts_only_where_it_covers_every_job(scope, applies):
    assert stand_in({"hard": {"pods": "0"}, **scope}).max_tasks == (0 if applies else None)


def test_the_tightest_bound_decides_each_by_its_own_measure():
    pod = {"spec": {"containers": [container("1") | {"resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "7"}}}]}}
    ended = pod | {"status": {"phase": "Succeeded"}}
    others = [quotas.slim_pod(pod), quotas.slim_pod(ended), *[quotas.slim_job({})] * 3]
    hard = {"requests.cpu": "8", "limits.cpu": "10", "pods": "20", "count/jobs.batch": "5"}
    node = stand_in({"hard": hard}, {"hard": {"requests.nvidia.com/gpu": "1M"}}, others=others)
    assert (node.limits, node.max_tasks) == ((None, 8000, None), 5)
    assert node.room == Resources(AMPLE.gpus, 3000, AMPLE.memory, 2)


def reason(site, job, code):
    return until(lambda: (found := site.client.job(job).reason) and found.code == code and found).message


def lsf(site, *words):
    return subprocess.run([BIN / words[0], *words[1:]], env=site.env, capture_output=True, text=True, check=True).stdout


def test_an_owner_follows_nodes_and_the_pods_of_others(cluster_site):
    site = cluster_site(nodes="paper")
    api, pods, long_name = site.plane.api, path("pods", site.namespace), ".".join(["n" * 62] * 4)
    node = api("GET", path("nodes", None, "a"))["metadata"]
    static = {"apiVersion": "v1", "kind": "Node", "name": "a", "uid": node["uid"]}
    api("POST", pods, foreign("static", "a", static, cpu="1"))
    api("POST", pods, foreign("guest", "a", cpu="2", gpu="1"))
    api("PATCH", path("nodes", None, "b"), {"spec": {"unschedulable": True}})
    a, b = site.client.nodes()
    assert (a.cpus, a.free_cpus, a.gpus, a.free_gpus, a.gpu_model) == (7, 5, 4, 3, "V100")
    assert (b.state, b.drain_reason, b.taints) == ("closed", "cordoned", [])
    assert "other pods use 1 GPU, 2 CPUs" in site.out("node")

    taken, closed = site.submit("true", "--gpus", "4", *IMAGE), site.submit("true", "--cpus", "8", *IMAGE)
    assert "On node a they hold 1 GPU." in site.out("why", taken)
    assert reason(site, closed, "node_closed").endswith("b is cordoned.")
    site.kubectl("delete", "pod", "guest", "--wait=false")
    assert site.reaches(taken, "starting").hosts == {"a": 1}

    site.client.drain_node("b")
    site.nodes.remove("b")
    reason(site, closed, "too_large")
    site.nodes.add(long_name, labels={"kubernetes.io/hostname": "long"})
    assert site.reaches(closed, "starting").hosts == {long_name: 8}
    site.kill_server()
    assert [node.free_cpus for node in site.client.nodes()] == [6, 0]
    assert long_name in lsf(site, "bhosts")


def test_gpus_that_a_node_does_not_offer_are_an_alert_and_are_waited_for(cluster_site):
    site = cluster_site(nodes="paper", settings="alerts: {every: 1s}\n")

    def offer(node, gpus):
        site.plane.api("PATCH", path("nodes", None, node, "status"), {"status": {"allocatable": {amounts.GPU: gpus}}})

    offer("a", "3")
    offer("b", "0")
    assert [(node.gpus, node.free_gpus) for node in site.client.nodes()] == [(4, 3), (4, 0)]
    job = site.submit("true", "--gpus", "4", *IMAGE)
    assert reason(site, job, "gpu_out").endswith("a GPU of node a is not allocatable.")
    assert "Kubernetes picks the GPUs" in site.refused("node", "resume", "a", "--gpu", "0")
    until(lambda: len(site.client.alerts()) == 2)
    offer("a", "4")
    until(lambda: [alert.title for alert in site.client.alerts()] == ["Node b offers only 0 of its 4 GPUs"])
    until(lambda: site.client.job(job).state != "pending")


def test_a_tenant_has_its_quota_and_hears_what_kubernetes_says(cluster_site):
    site = cluster_site("tenant", nodes="paper", quota={"requests.nvidia.com/gpu": "6", "limits.memory": "20Gi"})
    site.plane.grant(site.namespace, "tenant", [rule("nodes", "list")], everywhere=True)
    site.plane.api("POST", path("pods", site.namespace), foreign("guest", gpu="1", memory="1Gi"))
    size = (*IMAGE, "--memory", "1Gi")
    assert site.out("node").splitlines()[1].split()[:5] == [site.namespace, "ready", "5/6", "-", "no"]
    assert "allows at most 6 GPUs" in site.refused("submit", "--gpus", "4", "--replicas", "2", *size, "--", "true")
    assert "No node can hold a task with 5 GPUs" in site.refused("submit", "--gpus", "5", *size, "--", "true")

    for name in "ab":
        site.plane.api("PATCH", path("nodes", None, name), {"spec": {"unschedulable": True}})
    job, behind = (site.client.submit(["true"], image="busybox", memory="1Gi", gpus=3).ref for _ in range(2))
    assert f"left of the quota of namespace {site.namespace}" in reason(site, behind, "resources")
    said = reason(site, job, "unschedulable")
    assert "2 node(s) were unschedulable" in said
    for shown in (site.out("why", job), site.out("show", job), site.out("describe", "pods"), lsf(site, "bjobs", "-p")):
        assert "2 node(s) were unschedulable" in shown
    assert said[:40] in site.spawn("logs", "-f", job).stderr.readline()
    assert site.person().client.why(job).reason.message == "It has not started: Kubernetes has no node for it."

    site.plane.api("PATCH", path("nodes", None, "b"), {"spec": {"unschedulable": False}})
    site.nodes.run(site.pods()[0])
    assert site.reaches(job, "running").hosts == {"b": 1}
    assert job in lsf(site, "bjobs", "-m", "b")


def test_jobs_and_lone_tasks_keep_off_the_nodes_where_they_stalled(cluster_site):
    site = cluster_site(nodes="paper")
    gang, loose = (site.client.submit(text=f"image: busybox\nrun: 'true'\ngang: {flag}\n") for flag in (True, False))
    rejection = {"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected: Node didn't have enough cpu"}

    def pods_on(node):
        return [pod for pod in site.objects("pods") if pod["spec"].get("nodeName") == node]

    until(lambda: len(pods_on("a")) == 2)
    for pod in pods_on("a"):
        site.nodes.api.wait(site.nodes.report(pod, rejection))
    until(lambda: len(pods_on("b")) == 2)
    first = site.client.job(gang).attempts[0]
    assert (first.state, first.nodes, first.diagnosis.code) == ("stalled", ["a"], "stalled")
    (task,) = site.client.job(loose).tasks
    assert (task.node, task.restarts, task.restarted_after) == ("b", 1, "stalled")
