"""A whole server on a real control plane, whose nodes do what the test says."""

import pytest

from tests.harness import until
from tests.nodes.api import path
from tests.nodes.sites import QUEUES

BRISK = {"start_timeout": "2s"}


def submit(site, *flags):
    return site.submit("true", "--image", "busybox", *flags)


def pods_of(site, job, count=1, but=()):
    """Once they are bound."""
    earlier = {pod["metadata"]["uid"] for pod in but}

    def bound():
        pods = [pod for pod in site.objects("pods", f"corral/job={job}") if pod["metadata"]["uid"] not in earlier]
        return len(pods := [pod for pod in pods if "nodeName" in pod["spec"]]) == count and pods

    return until(bound)


def running(site, *flags):
    [pod] = pods_of(site, job := submit(site, *flags))
    site.nodes.run(pod)
    site.reaches(job, "running")
    return job, pod


def causes(site, job):
    return [(one["diagnosis"] or {}).get("code") for one in site.json("show", job)["attempts"]]


def is_tidy(site):
    return until(lambda: not site.leftovers())


@pytest.fixture(params=["owner", "tenant"])
def either(request, cluster_site):
    return cluster_site(request.param, nodes="paper")


def test_each_way_that_a_pod_ends_is_told_and_only_the_platform_s_faults_are_tried_again(either):
    site, nodes = either, either.nodes
    ways = {
        "out_of_memory": nodes.oom_kill,
        "time_limit": nodes.expire,
        "evicted": nodes.evict,
        "lost": lambda pod: site.kubectl("delete", "pod", pod["metadata"]["name"], "--wait=false"),
    }
    jobs = {code: running(site, "--memory", "1Gi") for code in ways}
    unpullable = submit(site)
    nodes.fail_pull(*pods_of(site, unpullable))
    for code, (_, pod) in jobs.items():
        ways[code](pod)
    for code in ("evicted", "lost"):
        job, pod = jobs[code]
        nodes.end(*pods_of(site, job, but=[pod]))
        assert (site.client.wait(job, 60).state, causes(site, job)) == ("succeeded", [code, None])
    for code, job in {"image_pull": unpullable, **{code: jobs[code][0] for code in list(ways)[:2]}}.items():
        assert (site.client.wait(job, 60).state, causes(site, job)) == ("failed", [code])
    assert is_tidy(site)


def test_a_killed_server_is_followed_by_one_that_finds_each_pod_and_starts_none_twice(either):
    site = either
    (goes_on, own), (ends, ending), (vanishes, gone) = (running(site) for _ in range(3))
    [waiting] = pods_of(site, unstarted := submit(site, "--env", "A=b", "--debug"))
    site.kill_server()
    site.nodes.end(ending, 7)
    site.kubectl("delete", "pod", gone["metadata"]["name"], "--force")
    assert site.client.wait(ends, 60).exit_code == 7
    site.nodes.end(*pods_of(site, vanishes, but=[gone]))
    site.nodes.run(waiting)
    site.reaches(unstarted, "running")
    for job, pod in ((goes_on, own), (unstarted, waiting)):
        assert [one["metadata"]["uid"] for one in pods_of(site, job)] == [pod["metadata"]["uid"]]
        site.nodes.end(pod)
        assert (site.client.wait(job, 60).state, causes(site, job)) == ("succeeded", [None])
    assert (site.client.wait(vanishes, 60).state, causes(site, vanishes)) == ("succeeded", ["lost", None])
    assert is_tidy(site)


def test_a_gang_goes_when_all_its_pods_are_up_and_else_waits_again_elsewhere(cluster_site):
    site = cluster_site(nodes="paper", kubernetes=BRISK)
    site.nodes.add("c", gpus=4)
    job = submit(site, "--replicas", "2", "--gpus", "4")
    up, stuck = pods_of(site, job, 2)
    site.nodes.run(up)
    site.nodes.warn(stuck, "FailedMount", "the share does not answer")
    again = pods_of(site, job, 2, but=[up, stuck])
    site.nodes.run(again[0])
    assert "go" not in pods_of(site, job, 2)[0]["metadata"].get("annotations", {}).get("corral/orders", "").split()
    site.nodes.run(again[1])
    site.reaches(job, "running")
    assert stuck["spec"]["nodeName"] not in [pod["spec"]["nodeName"] for pod in again]
    first = site.json("show", job)["attempts"][0]["diagnosis"]
    assert first["code"] == "stalled"
    assert "the share does not answer" in first["message"]


def test_a_task_whose_node_falls_silent_runs_again_on_another(cluster_site):
    site = cluster_site(nodes="paper", kubernetes=BRISK)
    job, pod = running(site)
    site.nodes.set_ready(pod["spec"]["nodeName"], None)
    [other] = pods_of(site, job, but=[pod])
    site.nodes.end(other)
    assert other["spec"]["nodeName"] != pod["spec"]["nodeName"]
    assert (site.client.wait(job, 60).state, causes(site, job)) == ("succeeded", ["node_lost", None])
    assert is_tidy(site)


def test_what_a_crash_left_is_removed_and_nothing_that_others_made(cluster_site):
    site = cluster_site(nodes="paper")
    job, pod = running(site)
    site.kill_server()
    ours = pod["metadata"]["labels"] | {"corral/task": "old", "corral/peers": "old"}
    owners = {"left": ours, "theirs": ours | {"corral/installation": "another"}, "plain": {}}
    specs = {"pods": {"containers": [{"name": "a", "image": "b"}]}, "services": {"clusterIP": "None"}, "secrets": None}
    for name, labels in owners.items():
        for kind, spec in specs.items():
            made = {"metadata": {"name": name, "labels": labels}} | ({"spec": spec} if spec else {})
            site.plane.api("POST", path(kind, site.namespace), made)
    site.out("stop", job)
    foreign = sorted(f"{kind}/{name}" for kind in specs for name in ("theirs", "plain"))
    until(lambda: sorted(site.leftovers()) == foreign)


def test_a_tenant_hears_why_kubernetes_waits_or_refuses(cluster_site):
    site = cluster_site("tenant", nodes="paper")
    site.kubectl("cordon", "a", "b")
    job = submit(site, "--time", "10m")
    why = until(lambda: (reason := site.json("why", job)["reason"]) and reason["code"] == "unschedulable" and reason)
    assert "2 node(s) were unschedulable" in why["message"]
    site.kubectl("uncordon", "a")
    site.nodes.run(*pods_of(site, job))
    site.reaches(job, "running")
    assert site.json("show", job)["tasks"][0]["node"] == "a"
    until(lambda: 600 < pods_of(site, job)[0]["spec"]["activeDeadlineSeconds"] < 700)

    site.kubectl("label", "namespace", site.namespace, "pod-security.kubernetes.io/enforce=restricted")
    until(lambda: site.plane.kubectl("run", "x", "--image=x", "--dry-run=server", "-n", site.namespace).returncode)
    refused = site.client.wait(submit(site), 60)
    assert "Kubernetes refused its pod: violates PodSecurity" in refused.diagnosis.message


def test_the_backend_cannot_be_changed_under_jobs_that_run(cluster_site):
    site = cluster_site(nodes="paper")
    running(site)
    site.out("server", "stop")
    settings = (file := site.home / "corral.yaml").read_text()
    for changed, complaint in ((QUEUES, "backend: kubernetes"), (settings.replace("owner", "tenant"), "in owner mode")):
        file.write_text(changed)
        assert complaint in site.refused("server", "start")
    file.write_text(settings)
    assert [job.state for job in site.client.jobs()] == ["running"]


def test_jobs_go_on_through_a_restart_of_the_api_server_and_of_corral_meanwhile(cluster_site):
    site = cluster_site(nodes="paper")
    job, pod = running(site)
    site.plane.kill("kube-apiserver")
    try:
        later = submit(site)
        until(lambda: "does not answer" in (site.json("why", later)["reason"] or {}).get("message", ""))
        site.kill_server()
        assert site.client.job(job).state == "running"
        assert "cannot be used for now" in site.refused("submit", "--image", "busybox", "--", "true")
    finally:
        site.plane.start_api_server()
    site.nodes.end(pod)
    site.nodes.end(*pods_of(site, later))
    for one in (job, later):
        assert (site.client.wait(one, 60).state, causes(site, one)) == ("succeeded", [None])
