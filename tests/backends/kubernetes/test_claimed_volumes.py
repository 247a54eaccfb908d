"""Volumes as claims: a whole server, a real control plane, and nodes that run the porters."""

import json
import os
import shlex
from contextlib import closing

import pytest

from corral.client import Refused
from corral.client.volume_put import PIECE
from tests.harness import until
from tests.nodes.api import path
from tests.nodes.sites import QUEUES, ClusterSite
from tests.nodes.supplies import LOGIN
from tests.openpai_jobs import v1

PORTERS = "corral/porter"


@pytest.fixture(scope="module")
def shared(control_plane, tmp_path_factory):
    settings = QUEUES + 'openpai: {paths: {"hdfs://nn": personal}}'
    with closing(ClusterSite(tmp_path_factory.mktemp("claims"), control_plane, "tenant", settings=settings)) as one:
        one.out("server", "start")
        yield one


@pytest.fixture
def site(shared, tmp_path):
    shared.folder = tmp_path
    return shared


@pytest.fixture
def name():
    return f"v{os.urandom(4).hex()}"


def claim(name, size="5Gi", **spec):
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": size}}} | spec
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}


def pod(name, script, volumes=(), logins=(), **container):
    mounts = [{"name": one["name"], "mountPath": f"/{one['name']}"} for one in volumes]
    main = {"name": "main", "image": "busybox", "command": ["sh", "-c", script], "volumeMounts": mounts} | container
    spec = {"restartPolicy": "Never", "containers": [main], "volumes": list(volumes), "imagePullSecrets": list(logins)}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def mounting(name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


def manifest(site, *objects):
    return site.write("objects.yaml", "\n---\n".join(map(json.dumps, objects)))


def plant(site, kind, thing):
    """As kubectl would, past Corral."""
    site.plane.api("POST", path(kind, site.namespace), thing)


def real(site, name):
    return next((one for one in site.objects("persistentvolumeclaims") if one["metadata"]["name"] == name), None)


def folder_of(site, volume):
    return site.nodes.claim_folder(site.namespace, site.client.volume(volume).claim)


def porters_of(site, name):
    pods = [one for one in site.objects("pods", PORTERS) if "deletionTimestamp" not in one["metadata"]]
    return [one for one in pods if one["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] == name]


def output(site, job):
    assert site.client.wait(job, 60).state == "succeeded", site.out("show", str(job))
    return site.out("logs", str(job))


def test_a_job_reads_what_was_put_and_the_claim_goes_only_with_leave(site, name):
    site.out("volume", "create", name, "--size", "3Gi")
    made = site.client.volume(name).claim
    assert real(site, made)["spec"].items() >= claim(made, "3Gi")["spec"].items()

    (tree := site.folder / "set").mkdir()
    (tree / "a\udcff").write_text("odd")
    (tree / "run").write_text("given\n")
    (tree / "run").chmod(0o700)
    (tree / "link").symlink_to("run")
    site.client.put_files(tree, f"{name}:")
    kept = folder_of(site, name)
    assert [one.stat().st_mode & 0o777 for one in (kept, kept / "set", kept / "set/run")] == [0o777] * 3
    job = site.submit("cat /d/set/link | tee /d/out", "--image", "busybox", "--volume", f"{name}:/d")
    assert output(site, job) == "given\n"
    site.client.get_files(f"{name}:", back := site.folder / "back")
    assert [(back / one).read_text() for one in ("out", "set/link", "set/a\udcff")] == ["given\n", "given\n", "odd"]
    assert (back / "set/run").stat().st_mode & 0o777 == 0o755

    [porter] = porters_of(site, made)
    needs = porter["spec"]["containers"][0]["resources"]
    assert (needs["requests"], porter["spec"]["automountServiceAccountToken"]) == (needs["limits"], False)
    assert "holds files" in site.refused("volume", "delete", name)
    site.out("volume", "delete", name, "--force")
    until(lambda: not real(site, made) and not porters_of(site, made))


def test_no_link_leads_out_of_a_claim_and_files_are_made_moved_and_removed(site, name):
    client = site.client
    client.make_folder(f"personal:{name}/a")
    (folder_of(site, "personal") / name / "out").symlink_to("/etc")
    with pytest.raises(Refused, match="leads out of the volume"):
        client.read_file(f"personal:{name}/out/passwd")
    first = client.write_file(f"personal:{name}/a/f", b"0123456789")
    assert client.read_file(f"personal:{name}/a/f", 2, 3) == b"234"
    client.write_file(f"personal:{name}/a/f", b"new", version=first.version)
    with pytest.raises(Refused, match="has changed"):
        client.write_file(f"personal:{name}/a/f", b"late", version=first.version)
    client.move_file(f"personal:{name}/a", f"personal:{name}/b")
    assert [one.name for one in client.list_files(f"personal:{name}", recursive=True)] == ["b", "f", "out"]
    client.remove_file(f"personal:{name}", recursive=True)
    assert "There is no" in site.refused("volume", "ls", f"personal:{name}")


def test_a_submit_looks_into_a_claim_for_code_and_a_login(site, name):
    site.client.write_file(f"personal:{name}", b"one line")
    assert "three lines" in site.refused("submit", site.write("job", v1("true", authFile=f"hdfs://nn/{name}")))
    assert "There is no" in site.refused("submit", site.write("job", v1("true", codeDir="hdfs://nn/gone")))


def test_a_launch_makes_a_personal_claim_and_never_one_that_was_borrowed(site, name):
    ada = site.person()
    plant(site, "persistentvolumeclaims", claim(name))
    site.client.create_volume(name, claim=name)
    site.kubectl("delete", "pvc", name)
    job = ada.submit("touch /mnt/personal/mine", "--image", "busybox", "--volume", "personal")
    done = site.run("run", "--image", "busybox", "--volume", name, "--", "true")
    assert (done.returncode, f"there is no claim {name}" in done.stderr, real(site, name)) == (1, True, None)
    output(site, job)
    assert os.listdir(folder_of(site, f"personal@{ada.name}")) == ["mine"]
    assert ada.client.volume("personal").claim != site.client.volume("personal").claim


def test_a_large_file_goes_on_after_a_cut_and_outlasts_its_porter(site, name):
    class Cut(Exception):
        pass

    def cut(done, _):
        if done >= PIECE:
            raise Cut

    def remove_porter(done, _):
        if done == PIECE:
            [porter] = porters_of(site, site.client.volume("personal").claim)
            site.kubectl("delete", "pod", porter["metadata"]["name"])

    (big := site.folder / name).write_bytes(content := os.urandom(2 * PIECE + 5))
    with pytest.raises(Cut):
        site.client.put_files(big, "personal:", on_progress=cut)
    assert not (folder_of(site, "personal") / name).exists()
    assert site.client.put_files(big, "personal:", on_progress=remove_porter).size == PIECE + 5
    site.client.get_files(f"personal:{name}", site.folder / "back")
    assert (site.folder / "back").read_bytes() == content


def test_a_claim_that_was_there_is_used_and_never_changed(site, name):
    plant(site, "persistentvolumeclaims", claim(name))
    assert "no claim nowhere" in site.refused("volume", "create", name, "--claim", "nowhere")
    site.out("volume", "create", name, "--claim", name)
    site.client.write_file(f"{name}:key", b"mine", mode=0o600)
    assert (folder_of(site, name) / "key").stat().st_mode & 0o777 == 0o600
    assert f"stay in the claim {name}" in site.run("volume", "delete", name).stderr

    file = manifest(site, claim(name, "9Gi"))
    assert "Ask an admin" in site.person().refused("apply", "-f", file)
    assert "exists in the cluster already" in site.run("apply", "-f", file).stderr
    assert "stays in the cluster" in site.run("delete", "pvc", name, "--with-files").stderr
    after = real(site, name)
    assert after["metadata"].keys().isdisjoint({"labels", "deletionTimestamp"})
    assert after["spec"]["resources"]["requests"] == {"storage": "5Gi"}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--path /tmp", "corral volume put"),
        ("--size 12", "has no unit"),
        ("--size 0", "above 0"),
        ("--size 1Gi --claim a", "either"),
        ("--claim ../pods", "cannot name a claim"),
    ],
)
def test_a_volume_that_cannot_be_is_refused(site, flags, said):
    assert said in site.refused("volume", "create", "bad", *flags.split())


def test_a_manifest_s_claim_is_a_real_one_under_its_own_name(site, name):
    wanted = claim(name, "7Gi", storageClassName="fast", accessModes=["ReadWriteOnce"])
    site.out("apply", "-f", manifest(site, wanted), "--dry-run")
    assert not real(site, name)
    site.out("apply", "-f", manifest(site, wanted, pod(name, "echo up > /data/f; sleep 600", mounting(name))))
    assert real(site, name)["spec"].items() >= wanted["spec"].items()
    site.reaches(name, "running")
    assert site.out("get", "pvc", name).splitlines()[1].split()[:2] == [name, "Bound"]

    until((site.nodes.claim_folder(site.namespace, name) / "f").exists)
    site.client.stat_file(f"normal.{name}:f")
    [porter], [task] = porters_of(site, name), site.objects("pods", f"corral/job={site.client.job(name).id}")
    assert f'"{task["spec"]["nodeName"]}"' in json.dumps(porter["spec"]["affinity"])

    changed = manifest(site, claim(name, "7Gi", storageClassName="slow"))
    assert "immutable" in site.refused("apply", "-f", changed)
    site.out("delete", "pod", name)
    assert "stay in the volume" in site.run("delete", "pvc", name).stderr
    site.out("volume", "delete", f"normal.{name}", "--force")
    until(lambda: not real(site, name))


def test_a_porter_that_the_scheduler_has_left_waiting_for_a_bound_claim_is_replaced(site, name, control_plane):
    def porters():
        return {one["metadata"]["name"] for one in porters_of(site, site.client.volume(name).claim)}

    why = "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims."
    waits = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": why}]}
    site.out("volume", "create", name)
    control_plane.kill("kube-scheduler")
    try:
        put = site.spawn("volume", "put", site.write("set", "a"), f"{name}:")
        (first,) = until(porters)
        site.kubectl("patch", "pod", first, "--subresource=status", "--patch", json.dumps({"status": waits}))
        until(lambda: porters() - {first})
    finally:
        control_plane.start_scheduler()
    assert put.wait(60) == 0
    assert (site.client.read_file(f"{name}:set"), first in porters()) == (b"a", False)


def test_a_claim_that_does_not_bind_says_why(site, name):
    site.out("apply", "-f", manifest(site, claim(name, storageClassName="missing")))
    assert '"missing" not found' in site.refused("volume", "ls", f"normal.{name}:")
    described = site.out("describe", "pvc", name)
    assert "Pending" in described
    assert "ProvisioningFailed" in described
    site.out("delete", "pvc", name)
    until(lambda: not real(site, name) and not porters_of(site, name))


def test_only_an_admin_s_pod_takes_what_the_namespace_has(site, name):
    plant(site, "persistentvolumeclaims", claim(name))
    (site.nodes.claim_folder(site.namespace, name) / "f").write_text("claim\n")
    plant(site, "secrets", {"metadata": {"name": name}, "stringData": {"key": "secret"}})
    plant(site, "configmaps", {"metadata": {"name": name}, "data": {"word": "config\n"}})

    def variable(key, secret=name):
        return {"env": [{"name": "ONE", "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}]}

    parts = {
        "PersistentVolumeClaim": {"volumes": mounting(name)},
        "ConfigMap": {"volumes": [{"name": "conf", "configMap": {"name": name}}]},
        "Secret": variable("key"),
    }
    stranger = site.person()
    for kind, part in parts.items():
        assert f"needs the {kind}" in stranger.refused("apply", "-f", manifest(site, pod(name, "true", **part)))
    assert 'no key "kee"' in site.refused("apply", "-f", manifest(site, pod(name, "true", **variable("kee"))))
    assert "needs the Secret" in site.refused("apply", "-f", manifest(site, pod(name, "true", **variable("a", "no"))))
    site.client.make_folder("personal:")
    own = mounting(kept := site.client.volume("personal").claim)
    assert "one of Corral's volumes" in site.refused("apply", "-f", manifest(site, pod(name, "true", own)))

    plant(site, "secrets", {"metadata": {"name": "task", "labels": real(site, kept)["metadata"]["labels"]}})
    assert "Corral's own" in site.refused("apply", "-f", manifest(site, pod(name, "true", **variable("a", "task"))))

    login = json.dumps({"auths": {"example.org": dict(zip(("username", "password"), LOGIN, strict=True))}})
    pull = {"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": login}}
    plant(site, "secrets", {"metadata": {"name": "login"}, **pull})
    volumes = mounting(name) + parts["ConfigMap"]["volumes"]
    every = {"envFrom": [{"prefix": "ALL_", "secretRef": {"name": name}}], **variable("key")}
    script = 'cat /data/f /conf/word; echo "$ONE $(ONE) $ALL_key"'
    whole = pod(name, script, volumes, [{"name": "login"}], image="example.org/private-busybox", **every)
    assert site.run("apply", "-f", manifest(site, whole)).stderr == ""
    assert output(site, name) == "claim\nconfig\nsecret secret secret\n"


def test_files_of_the_local_backend_are_pointed_to_until_they_are_moved(site):
    ada = site.person()
    (old := site.home / "volumes/personal" / ada.name / "files").mkdir(parents=True)
    (old / "result").write_text("42")
    advice = ada.run("volume", "ls", "personal:").stderr.splitlines()[0]
    flags = ("--dry-run", "--image", "busybox", "--volume", "personal")
    assert "on the local backend" in ada.run("submit", *flags, "--", "true").stderr
    assert "on the local backend" in ada.refused("volume", "get", "personal:result")
    site.out(*shlex.split(advice.partition(": corral ")[2]))
    assert ada.client.read_file("personal:result") == b"42"
    (old / "result").unlink()
    assert ada.client.volume("personal").notice is None


def test_an_owner_s_queues_share_no_claim_and_no_porter_outlasts_its_server(shared, cluster_site):
    site = cluster_site("owner", nodes=shared.nodes)
    for queue in ("normal", "short"):
        site.out("apply", "-n", queue, "-f", manifest(site, claim("data")))
    assert len(site.objects("persistentvolumeclaims")) == 2
    site.client.write_file("normal.data:f", b"1")
    site.kubectl("label", "namespace", site.namespace, "pod-security.kubernetes.io/enforce=restricted")
    assert list(site.client.list_files("short.data:")) == []
    [porter] = [one for one in site.objects("pods") if one["spec"]["securityContext"].get("runAsNonRoot")]
    site.out("server", "stop")
    until(lambda: not site.objects("pods"))

    left = {key: porter["metadata"][key] for key in ("name", "labels")}  # as by a server that was killed
    plant(site, "pods", {"metadata": left, "spec": porter["spec"]})
    settings = site.home / "corral.yaml"
    settings.write_text(settings.read_text().replace('"mode"', '"helper_image": "missing/python", "mode"'))
    assert "ImagePull" in site.refused("volume", "ls", "short.data:")
    assert "may hold files" in site.refused("volume", "delete", "normal.data")
    until(lambda: not site.objects("pods"))
