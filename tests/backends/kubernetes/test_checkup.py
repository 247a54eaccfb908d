import json
from contextlib import closing

import pytest

from tests.control_plane import rule
from tests.harness import free_port, until
from tests.nodes.paper import PaperNodes

CLASSES = "/apis/storage.k8s.io/v1/storageclasses"


@pytest.fixture
def examine(make_site):
    def examine(kubeconfig, **more):
        site = make_site(f"backend: kubernetes\nkubernetes: {json.dumps({'kubeconfig': str(kubeconfig), **more})}\n")
        done, found = site.run("doctor", "--json"), {}
        for one in json.loads(done.stdout):
            found.setdefault(one["name"], []).append(f"{one['status']}: {one['message']} {one['advice']}".strip())
        assert (done.stderr, (site.home / "corral.db").exists()) == ("", False)
        return done.returncode, found

    return examine


def test_it_tells_an_owner_of_a_cluster_without_gpus_or_a_default_storage_class(control_plane, examine):
    kubeconfig = control_plane.namespace().kubeconfig
    with closing(PaperNodes(control_plane)) as nodes:
        nodes.add("plain")
        code, found = examine(kubeconfig)
        assert (code, found["rights"], "driver" in found) == (0, ["ok: It has all that owner mode uses."], False)
        assert "answers, with Kubernetes v1." in found["cluster"][0]
        assert found["nodes"][0].startswith("warning: Pods can go to 1 of 1 node, and none has nvidia.com/gpu.")
        assert found["storage"][0].startswith("warning: There is no default StorageClass.")

        nodes.add("a", "b", gpus=4).set_ready("b", False)
        control_plane.api("POST", CLASSES, {"metadata": {"name": "ceph"}, "provisioner": "folders.test"})
        code, found = examine(kubeconfig, storage_class="ceph", namespace="absent")
        control_plane.api("DELETE", f"{CLASSES}/ceph")
        assert found["nodes"] == ["ok: Pods can go to 2 of 3 nodes, with 4 GPUs: 4 V100."]
        assert found["storage"] == ["ok: Volumes are ReadWriteMany claims of the class ceph."]
        assert (code, found["account"][0][:37]) == (1, "failed: There is no namespace absent.")


def test_it_names_each_missing_right_with_its_cost(control_plane, examine):
    name = control_plane.namespace().name
    control_plane.api("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "poor"}})
    control_plane.grant(name, "poor", [rule("pods", "get", "list", "watch", "create"), rule("pods/log", "get")])
    code, found = examine(control_plane.write_kubeconfig(f"{name}-poor", control_plane.token(name, "poor"), name))
    assert (code, found["account"]) == (1, [f"ok: system:serviceaccount:{name}:poor, in the namespace {name}."])
    assert f"failed: It may not patch, delete pods in {name}. No job can run." in found["rights"]
    assert f"warning: It may not create, get pods/attach in {name}. Interactive jobs do not work." in found["rights"]
    assert ("mode: tenant" in found["rights"][-1], "pods/log" in str(found), "nodes" in found) == (True, False, False)


def test_a_tenants_mistyped_namespace_is_one_finding(control_plane, examine):
    code, found = examine(control_plane.namespace(tenant=True).kubeconfig, mode="tenant", namespace="typo")
    assert (code, ["kubernetes.namespace" in one for one in found["rights"]]) == (1, [True])


def test_so_is_that_of_an_owner_who_may_read_all_pods(control_plane, examine):
    own = control_plane.namespace(tenant=True, nodes=True)
    control_plane.grant(own.name, "tenant", [rule("pods", "list", "watch")], everywhere=True)
    code, found = examine(own.kubeconfig, namespace="typo")
    assert (code, [one.partition(". ")[0] for one in found["rights"]]) == (
        1,
        ["failed: It has no rights in the namespace typo"],
    )


def test_it_warns_of_a_changed_mode_while_a_job_runs_as_the_server_would(cluster_site):
    def findings(text):
        file.write_text(text)
        return [(one["status"], one["message"]) for one in json.loads(site.run("doctor", "--json").stdout)]

    site = cluster_site()
    number = site.out("submit", "--image", "busybox", "--", "sleep", "600").strip()
    site.reaches(number, "running")
    owner = (file := site.home / "corral.yaml").read_text()
    tenant = owner.replace('"owner"', '"tenant"')
    assert "failed" not in dict(findings(owner))
    said = dict(findings(tenant))["failed"]
    assert site.refused("server", "restart") in said
    assert site.run("server", "status").returncode == 0
    site.out("server", "stop")
    assert said == f"No server starts with these settings. {site.refused('server', 'start').strip()}"
    file.write_text(owner)
    site.out("stop", number)
    site.reaches(number, "stopped")
    until(lambda: "failed" not in dict(findings(tenant)))
    file.write_text(owner)


def test_it_says_why_the_cluster_cannot_be_used(control_plane, examine, tmp_path):
    expired = control_plane.write_kubeconfig("expired", "expired")
    (tmp_path / "away").write_text(expired.read_text().replace(control_plane.url, f"https://127.0.0.1:{free_port()}"))
    for path, words in ((expired, "not accept the credentials"), (tmp_path / "away", "connection refused")):
        code, found = examine(path)
        assert (code, words in found["cluster"][0]) == (1, True)
