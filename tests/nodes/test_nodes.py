"""The stand-in nodes, as the real kubectl sees them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import until
from tests.nodes.api import path

PEER = """
echo "$WORD $(cat /secret/word) $1 $(hostname) $PWD $(cat /data/first)"
[ $HOSTNAME = one ] && exec nc -l -p 80 -e echo hello
until nc one.peers 80 </dev/null 2>/dev/null; do sleep 0.05; done
until grep -q go /orders/now; do sleep 0.05; done
echo why > /dev/termination-log; exit 3
"""


def make(site, name, script, container=None, **spec):
    main = {"name": "main", "image": "busybox", "command": ["sh", "-c", script], **(container or {})}
    spec = {"restartPolicy": "Never", "containers": [main], **spec}
    site.plane.api(
        "POST", path("pods", site.namespace), {"metadata": {"name": name, "labels": {"a": "b"}}, "spec": spec}
    )


def status(site, name, *phases):
    def read():
        return site.plane.api("GET", path("pods", site.namespace, name))["status"]

    return until(lambda: (found := read())["phase"] in phases and found)


def end_of(site, name):
    return status(site, name, "Succeeded", "Failed")["containerStatuses"][0]["state"]["terminated"]


def test_working_nodes_run_pods_that_find_each_other(cluster_site):
    site = cluster_site()
    size = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    for kind, body in {
        "secrets": {"stringData": {"word": "hush"}},
        "services": {"spec": {"clusterIP": "None", "selector": {"a": "b"}}},
        "persistentvolumeclaims": {"spec": size},
    }.items():
        site.plane.api("POST", path(kind, site.namespace), {"metadata": {"name": "peers"}, **body})
    orders = {"items": [{"path": "now", "fieldRef": {"fieldPath": "metadata.annotations['orders']"}}]}
    volumes = [
        {"name": "secret", "secret": {"secretName": "peers"}},
        {"name": "orders", "downwardAPI": orders},
        {"name": "data", "persistentVolumeClaim": {"claimName": "peers"}},
    ]
    mounts = {"volumeMounts": [{"name": one["name"], "mountPath": f"/{one['name']}"} for one in volumes]}
    env = [{"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "peers", "key": "word"}}}]
    main = {"env": env, "args": ["sh", "$(WORD)$$(WORD)"], "workingDir": "/work", **mounts}
    first = {"name": "first", "image": "debian", "command": ["python", "-c", "open('/data/first', 'a')"], **mounts}
    for name in ("one", "two"):
        make(site, name, PEER, main, hostname=name, subdomain="peers", volumes=volumes, initContainers=[first])
    assert end_of(site, "one")["reason"] == "Completed"
    site.kubectl("annotate", "pod", "two", "orders=go")
    assert {"exitCode": 3, "message": "why\n"}.items() <= end_of(site, "two").items()
    assert site.kubectl("logs", "two", "-c", "main") == "hush hush hush$(WORD) two /work \nhello\n"
    assert (site.nodes.claim_folder(site.namespace, "peers") / "first").exists()


@pytest.mark.parametrize("shared", [False, True])
def test_kubectl_gets_inside_and_deletes(cluster_site, shared):
    site = cluster_site()
    script = "trap 'echo bye; exit 7' TERM; read word; echo $word $$$$; while :; do sleep 0.05; done"
    make(site, "one", script, {"stdin": True, "stdinOnce": True}, shareProcessNamespace=shared)
    status(site, "one", "Running")
    done = site.plane.kubectl("-n", site.namespace, "exec", "-i", "one", "--", "sh", "-c", "cat; exit 4", input="abc")
    assert (done.returncode, done.stdout) == (4, "abc")
    with ThreadPoolExecutor() as pool:
        attached = pool.submit(site.kubectl, "attach", "-i", "one", input="hi\n")
        assert (until(lambda: site.kubectl("logs", "one")) == "hi 1\n") != shared
        site.kubectl("patch", "pod", "one", "-p", json.dumps({"spec": {"activeDeadlineSeconds": 1}}))
        assert site.kubectl("logs", "--follow", "one") == attached.result()
    assert attached.result().endswith("\nbye\n")
    assert (end_of(site, "one")["exitCode"], status(site, "one", "Failed")["reason"]) == (7, "DeadlineExceeded")
    site.kubectl("delete", "pod", "one")
    assert not site.leftovers()


def test_paper_nodes_word_what_the_test_says(cluster_site):
    site = cluster_site(nodes="paper")
    for name in ("big", "gone", "unpulled"):
        make(site, name, "true")
    site.pods(3)
    site.nodes.oom_kill("big")
    site.nodes.run("gone")
    site.nodes.evict("gone")
    site.nodes.fail_pull("unpulled")
    shown = [line.split()[2] for line in site.kubectl("get", "pods", "--no-headers").splitlines()]
    assert shown == ["OOMKilled", "Error", "ImagePullBackOff"]
    site.nodes.set_ready("b", False)
    assert [line.split()[1] for line in site.kubectl("get", "nodes", "--no-headers").splitlines()] == [
        "Ready",
        "NotReady",
    ]
    site.kubectl("delete", "pods", "--all")
