import base64
import os
import subprocess
import urllib.error
import urllib.request
from contextlib import closing

import pytest
from ruamel.yaml import YAML

from corral import __version__
from corral.backends.kubernetes.rights import rights
from corral.config import read_config
from tests.control_plane import RBAC
from tests.harness import ROOT, Site, free_port, until
from tests.nodes.working import WorkingNodes
from tests.relay import Relay

CHART = ROOT / "deploy/chart"
PASSWORD = "a long way round the barn"


def out(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def rendered(helm, **values):
    text = out(helm("template", "corral", CHART, "--namespace=lab", **values))
    return {one["kind"]: one for one in YAML(typ="safe").load_all(text) if one}


def settings_in(secret):
    return base64.b64decode(secret["data"]["corral.yaml"]).decode()


def test_it_passes_the_linter_and_names_this_release(helm):
    out(helm("lint", "--strict", CHART))
    [container] = rendered(helm)["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"localhost/corral:{__version__}"


@pytest.mark.parametrize(
    ("repository", "tag", "image"),
    [
        ("host:5000/corral", "", f"host:5000/corral:{__version__}"),
        ("host:5000/corral", "7", "host:5000/corral:7"),
        ("host:5000/corral:7", "", "host:5000/corral:7"),
        ("host/corral@sha256:abc", "", "host/corral@sha256:abc"),
        ("host/corral@sha256", "abc", "host/corral@sha256:abc"),
    ],
)
def test_the_image_has_one_tag(helm, repository, tag, image):
    made = rendered(helm, image={"repository": repository, "tag": tag})
    assert made["Deployment"]["spec"]["template"]["spec"]["containers"][0]["image"] == image


@pytest.mark.parametrize("mode", ["owner", "tenant"])
def test_it_grants_just_the_rights_that_the_backend_uses(helm, mode):
    made = rendered(helm, mode=mode, rbac={"readNodes": True})
    rules = [(kind == "ClusterRole", rule) for kind in ("Role", "ClusterRole") for rule in made[kind]["rules"]]
    granted = {
        (wide, *one["apiGroups"], name, *sorted(one["verbs"])) for wide, one in rules for name in one["resources"]
    }
    used = {(one.everywhere, one.group, one.resource, *sorted(one.verbs)) for one in rights(mode == "tenant")}
    assert granted - {(True, "storage.k8s.io", "storageclasses", "list")} == used


def test_a_tenant_of_one_namespace_makes_nothing_outside_it(helm):
    made = rendered(helm, mode="tenant", jobs={"namespace": "lab"})
    assert {one["metadata"].get("namespace") for one in made.values()} == {"lab"}


def test_the_admin_of_one_namespace_can_install_it_without_the_right_to_metrics(control_plane, helm):
    own = control_plane.namespace(tenant=True)
    keeping = control_plane.api("GET", f"{RBAC}/clusterroles/system:aggregate-to-admin")["rules"]
    control_plane.grant(own.name, "tenant", keeping)
    values = {"mode": "tenant", "jobs": {"namespace": own.name}, "nodeSelector": {"takes": "servers"}}
    place, values["rbac"] = {"kubeconfig": own.kubeconfig}, {"readMetrics": False}
    out(helm("install", "corral", CHART, f"--namespace={own.name}", **place, **values))
    try:
        until(lambda: control_plane.allows(own.name, "corral", "create", "jobs", own.name, "batch"))
        assert not control_plane.allows(own.name, "corral", "list", "pods", own.name, "metrics.k8s.io")
    finally:
        out(helm("uninstall", "corral", f"--namespace={own.name}", **place))


def test_values_become_settings_whose_change_restarts_the_server(helm):
    own = {"preset": "satori", "kubernetes": {"storage_class": "ceph"}, "queues": {"big": {"queued_per_user": 10**7}}}
    ingress = {"host": "corral.example.org", "tlsSecret": "tls"}
    plain, changed = rendered(helm), rendered(helm, settings=own, ingress=ingress, service={"sshPort": 22})
    settings = read_config(settings_in(changed["Secret"]).encode(), "corral.yaml")
    assert (settings.url, settings.listen[1], settings.ssh_listen[1]) == ("https://corral.example.org", 8080, 2222)
    assert (settings.kubernetes.namespace, settings.kubernetes.storage_class) == ("lab-jobs", "ceph")
    before, after = (one["Deployment"]["spec"]["template"]["metadata"]["annotations"] for one in (plain, changed))
    assert before != after


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"image": {}}, "Set image.repository"),
        ({"image": {"repository": "host/corral:7", "tag": "8"}}, "leave image.tag empty"),
        ({"mode": "guest"}, "'owner', 'tenant'"),
        ({"replicas": 2}, "Set database.secret"),
        ({"settings": {"kubernetes": {"namespace": "other"}}}, "Use the value jobs.namespace"),
    ],
)
def test_a_bad_value_is_named(helm, values, words):
    done = helm("template", "corral", CHART, **values)
    assert (done.returncode, words in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize("mode", ["owner", "tenant"])
def test_the_installed_chart_runs_a_job_with_its_own_rights_and_no_more(control_plane, helm, tmp_path, mode):
    plane, own = (
        control_plane,
        control_plane.namespace(labels={"pod-security.kubernetes.io/enforce": "restricted"}).name,
    )
    jobs, place = f"{own}-jobs", {"kubeconfig": control_plane.kubeconfig}
    values = {"mode": mode, "admin": {"passwordSecret": "first"}, "ingress": {"host": f"{own}.example.org"}}
    values |= {"nodeSelector": {"takes": "servers"}, "tolerations": [{"key": "a", "operator": "Exists"}]}
    plane.start_controller_manager()
    plane.start_scheduler()
    assert "corral login" in out(helm("install", "corral", CHART, f"--namespace={own}", **place, **values))
    try:
        [pod] = until(lambda: plane.api("GET", f"/api/v1/namespaces/{own}/pods")["items"])  # Pod Security let it in
        until(lambda: plane.allows(own, "corral", "create", "pods", jobs))
        never = [("get", "secrets", own), ("create", "pods", own), ("create", "pods/exec", own), ("patch", "nodes", "")]
        never += [("list", "secrets", ""), ("create", "serviceaccounts/token", jobs), ("patch", "namespaces", jobs)]
        assert [one for one in never if plane.allows(own, "corral", *one)] == []
        assert plane.allows(own, "corral", "list", "pods", "") == (mode == "owner")

        with closing(WorkingNodes(plane)) as nodes, closing(Relay(plane)) as relay:
            nodes.add("a", gpus=4)
            site = Site(tmp_path / "site", settings=None)
            kubeconfig = plane.write_kubeconfig(f"{own}-chart", plane.token(own, "corral"), own)
            site.env["KUBECONFIG"] = str(relay.kubeconfig(kubeconfig))
            with closing(start(site, pod, settings_in(plane.api("GET", f"/api/v1/namespaces/{own}/secrets/corral")))):
                use(site)
                until(lambda: not plane.api("GET", f"/api/v1/namespaces/{jobs}/pods")["items"])
            denied = {line.split("?")[0] for line in relay.denied}
            assert denied == (set() if mode == "owner" else {"GET /api/v1/nodes"})
    finally:
        out(helm("uninstall", "corral", f"--namespace={own}", **place))
    assert plane.api("GET", f"/api/v1/namespaces/{jobs}")["status"]["phase"] == "Active"
    assert (
        "deletionTimestamp"
        not in plane.api("GET", f"/api/v1/namespaces/{own}/persistentvolumeclaims/corral")["metadata"]
    )


def start(site, pod, settings):
    """Runs the image's entry point here, with the pod's variables and files, and waits as its probe does."""
    [container], port, root = pod["spec"]["containers"], free_port(), site.folder.parent
    env = {one["name"]: one["value"].replace("/etc/", f"{root}/") for one in container["env"]}
    files = {"CORRAL_SETTINGS": settings.replace("0.0.0.0:8080", f"127.0.0.1:{port}")}
    for name, text in (files | {"CORRAL_ADMIN_PASSWORD_FILE": PASSWORD}).items():
        os.makedirs(os.path.dirname(env[name]))
        with open(env[name], "w") as file:
            file.write(text)
    site.url = f"http://127.0.0.1:{port}"
    server = subprocess.Popen(
        ["sh", ROOT / "deploy/entrypoint.sh"], env=site.env | env, stderr=subprocess.PIPE, text=True
    )
    assert any(line.startswith("Serving") for line in server.stderr)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert opener.open(site.url + container["startupProbe"]["httpGet"]["path"]).read() == b"ok"
    return site


def use(site):
    """As the first admin, from another machine."""
    env = site.env | {"CORRAL_HOME": str(site.folder.parent / "laptop")}
    site.out("login", site.url, "--user", "admin", "--password-stdin", input=PASSWORD, env=env)
    site.write("train.sh", "echo trained; exit 3")
    flags = ("--image", "busybox", "--replicas", "2", "--gpus", "1", "--upload", ".", "--debug")
    done = site.run("run", *flags, "--", "sh", "train.sh", env=env)
    assert (done.returncode, "trained" in done.stdout) == (3, True), done.stderr
    assert site.out("exec", "1", "--", "cat", "train.sh", env=env) == "echo trained; exit 3"
    site.out("stop", "1", env=env)
    site.reaches("1", "failed")
