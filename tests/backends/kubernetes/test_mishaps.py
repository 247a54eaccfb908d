"""A whole server on a real control plane, whose nodes do what the test says.

A site is dear, and an owner's cannot stand beside another. So each test takes one site through several mishaps.
"""

import json
import math
from contextlib import closing, contextmanager

import pytest

from tests.harness import until
from tests.nodes.api import path
from tests.nodes.sites import QUEUES
from tests.relay import Relay

BRISK = {"start_timeout": "2s"}
WEBHOOK = {"message": 'Internal error occurred: failed calling webhook "check.example.org": connection refused'}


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


@pytest.fixture
def relay(control_plane):
    with closing(Relay(control_plane)) as one:
        yield one


def relayed(site, relay):
    site.kubeconfig.write_text(relay.kubeconfig(site.kubeconfig).read_text())
    return site


@contextmanager
def pods_unwatched(relay):
    """As for a laptop that has just woken: calls work, and one watch still has no news."""
    watches = len(relay.seen(pattern := r"namespaces/\S+/pods\?watch"))
    relay.answer(pattern, 429, times=math.inf)
    relay.cut()
    until(lambda: len(relay.seen(pattern)) > watches)
    try:
        yield
    finally:
        relay.mend()


@pytest.mark.parametrize("mode", ["owner", "tenant"])
def test_pods_end_in_every_way_and_the_server_is_killed(cluster_site, mode):
    site = cluster_site(mode, nodes="paper")
    each_way_that_a_pod_ends_is_told_and_only_the_platform_s_faults_are_tried_again(site)
    a_killed_server_is_followed_by_one_that_finds_each_pod_and_starts_none_twice(site)


def test_an_owner_s_pods_do_not_come_up(cluster_site, relay):
    site = relayed(cluster_site(nodes="paper", kubernetes=BRISK), relay)
    site.nodes.add("c", gpus=4)
    a_gang_goes_when_all_its_pods_are_up_and_else_waits_again_elsewhere(site)
    a_pod_that_came_up_unseen_is_not_given_up(site, relay)
    a_webhook_that_stays_down_is_named_and_the_room_is_given_back(site, relay)
    an_attachment_waits_for_the_attempt_that_comes_up(site)
    a_task_whose_node_falls_silent_runs_again_on_another(site)


def test_an_owner_s_server_and_cluster_come_and_go(cluster_site):
    site = cluster_site(nodes="paper")
    jobs_go_on_through_a_restart_of_the_api_server_and_of_corral_meanwhile(site)
    job, pod = running(site)
    the_backend_cannot_be_changed_under_jobs_that_run(site, job)
    what_a_crash_left_is_removed_and_nothing_that_others_made(site, job, pod)


def test_a_tenant_s_jobs_meet_a_cluster_with_a_will_of_its_own(cluster_site, relay):
    site = relayed(cluster_site("tenant", nodes="paper"), relay)
    a_launch_whose_answers_are_lost_makes_each_object_once(site, relay)
    a_job_that_tells_of_its_end_before_its_pod_is_seen_keeps_its_exit_code(site, relay)
    a_stop_while_the_objects_are_being_made_leaves_none(site, relay)
    a_job_that_is_deleted_by_hand_runs_again(site)
    a_tenant_hears_why_kubernetes_waits_or_refuses(site)


def a_pod_that_came_up_unseen_is_not_given_up(site, relay):
    relay.answer(read := "GET .*/pods(/corral-[^/]*$|.*task%3Dcorral)", 429, times=math.inf)
    [pod] = pods_of(site, job := submit(site))
    until(lambda: any(pod["metadata"]["name"] in one.line for one in relay.seen(read)))  # its time is up
    site.nodes.run(pod)
    relay.mend()
    site.reaches(job, "running")
    site.nodes.end(pod)
    assert (site.client.wait(job, 60).state, causes(site, job)) == ("succeeded", [None])


def a_webhook_that_stays_down_is_named_and_the_room_is_given_back(site, relay):
    relay.answer("POST .*/pods$", 500, WEBHOOK, times=math.inf)
    job = submit(site)
    why = until(lambda: (reason := site.client.job(job).reason) and reason.code == "retry_pause" and reason)
    assert "failed calling webhook" in why.message
    relay.mend()
    site.out("stop", job)
    assert is_tidy(site)


def an_attachment_waits_for_the_attempt_that_comes_up(site):
    main = {"name": "main", "image": "busybox", "command": ["cat"], "stdin": True}
    pod = {"metadata": {"name": "cat"}, "spec": {"restartPolicy": "Never", "containers": [main]}}
    site.out("apply", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "Pod", **pod}))
    job, heard = next(one.ref for one in site.client.jobs() if one.name == "cat"), []

    def stop():
        heard.append(site.client.job(job).state)
        site.out("stop", job)

    until(lambda: (reason := site.client.job(job).reason) and "did not come up" in reason.brief)
    with site.client.attach(job, waiting=lambda: heard or stop()):
        assert heard
    assert is_tidy(site)


def a_job_that_tells_of_its_end_before_its_pod_is_seen_keeps_its_exit_code(site, relay):
    with pods_unwatched(relay):
        [pod] = pods_of(site, job := submit(site))
        site.nodes.end(pod, 7)
        assert (site.client.wait(job, 30).exit_code, causes(site, job)) == (7, ["user_error"])
    assert is_tidy(site)


def a_launch_whose_answers_are_lost_makes_each_object_once(site, relay):
    for kind in ("services", "secrets", "jobs"):
        relay.lose_answer(f"POST .*/{kind}$")
    job = site.submit("true", "--image", "busybox", "--replicas", "2")
    pods = pods_of(site, job, 2)
    site.out("stop", job)
    assert (site.client.wait(job, 60).state, len({pod["metadata"]["labels"]["corral/task"] for pod in pods})) == (
        "stopped",
        2,
    )
    assert is_tidy(site)


def a_stop_while_the_objects_are_being_made_leaves_none(site, relay):
    earlier = len(relay.seen(making := "POST .*/services$"))
    relay.answer(making, 429, times=math.inf)
    job = submit(site, "--replicas", "2")
    until(lambda: len(relay.seen(making)) > earlier)
    site.out("stop", job)
    assert site.client.wait(job, 60).state == "stopped"
    removals = len(relay.seen(removing := "DELETE .*/services/"))
    relay.mend()
    until(lambda: len(relay.seen(removing)) > removals)
    assert is_tidy(site)


def a_job_that_is_deleted_by_hand_runs_again(site):
    job, pod = running(site)
    site.kubectl("delete", "job", pod["metadata"]["labels"]["corral/task"], "--wait=false")
    site.nodes.end(*pods_of(site, job, but=[pod]))
    assert (site.client.wait(job, 60).state, causes(site, job)) == ("succeeded", ["lost", None])


def each_way_that_a_pod_ends_is_told_and_only_the_platform_s_faults_are_tried_again(site):
    nodes = site.nodes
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


def a_killed_server_is_followed_by_one_that_finds_each_pod_and_starts_none_twice(site):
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


def a_gang_goes_when_all_its_pods_are_up_and_else_waits_again_elsewhere(site):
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
    site.out("stop", job)


def a_task_whose_node_falls_silent_runs_again_on_another(site):
    job, pod = running(site)
    site.nodes.set_ready(pod["spec"]["nodeName"], None)
    [other] = pods_of(site, job, but=[pod])
    site.nodes.end(other)
    assert other["spec"]["nodeName"] != pod["spec"]["nodeName"]
    assert (site.client.wait(job, 60).state, causes(site, job)) == ("succeeded", ["node_lost", None])
    assert is_tidy(site)


def what_a_crash_left_is_removed_and_nothing_that_others_made(site, job, pod):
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


def a_tenant_hears_why_kubernetes_waits_or_refuses(site):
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


def the_backend_cannot_be_changed_under_jobs_that_run(site, job):
    site.out("server", "stop")
    settings = (file := site.home / "corral.yaml").read_text()
    for changed, complaint in ((QUEUES, "backend: kubernetes"), (settings.replace("owner", "tenant"), "in owner mode")):
        file.write_text(changed)
        assert complaint in site.refused("server", "start")
    file.write_text(settings)
    assert site.client.job(job).state == "running"


def jobs_go_on_through_a_restart_of_the_api_server_and_of_corral_meanwhile(site):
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
