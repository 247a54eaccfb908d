import json
import os
import random
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from corral import formats
from corral.backends.kubernetes import names
from corral.backends.kubernetes.capacity import amounts
from corral.backends.kubernetes.pods.parcels import Parcel
from corral.backends.kubernetes.pods.stowage import Stowage
from corral.backends.protocol import Bind
from corral.model.affinity import Match, Toleration
from corral.model.errors import Refusal
from corral.model.indices import parse_array
from corral.model.job import Attempt, Job, JobId
from corral.model.spec import Code, JobSpec, Mount, RegistryLogin, Role, Ssh, VolumeMount
from tests.backends.kubernetes.launches import NAMES, STORED, blueprints, hidden, objects, planner, pod_of, read
from tests.nodes.api import path

GIB = 2**30
PLAIN = Role(command=("echo", "$(HOME) $$"), image="busybox")
EXAMPLES = sorted((Path(__file__).parents[3] / "examples").glob("*/job.*"))
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
BUNDLES = {"mine": {"token": "pod-s3cret"}, "settings": {"level": "3"}}


def job(role=None, **fields):
    return JobSpec((replace(PLAIN, **role or {}),), **fields)


def manifest(container=None, kind="Job", metadata=None, **fields):
    main = {"name": "work", "image": "busybox:1", "command": ["run"], **(container or {})}
    pod = {"restartPolicy": "Never", **fields, "containers": [main, *fields.get("containers", ())]}
    spec = {"template": {"metadata": metadata or {}, "spec": pod}} if kind == "Job" else pod
    version = "batch/v1" if kind == "Job" else "v1"
    return read(json.dumps({"apiVersion": version, "kind": kind, "metadata": {"name": "x"}, "spec": spec}))


def spec_of(spec, *mode, **options):
    return pod_of(blueprints(spec, *mode, **options)[0])["spec"]


def env_of(container):
    return {entry["name"]: entry.get("value", entry.get("valueFrom")) for entry in container["env"]}


def from_secret(name, secret, key="token"):
    return {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}


ELABORATE = manifest(
    {
        "args": ["--token=$(TOKEN)", "--at=$(IP):$(LEVEL)", "$$(IP)"],
        "env": [
            from_secret("TOKEN", "mine"),
            {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "LEVEL", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "level"}}},
            {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"},
        ],
        "resources": {"requests": {"cpu": "2", "memory": "1Gi"}, "limits": {"cpu": "2400m", "nvidia.com/a100": 1}},
        "volumeMounts": [
            {"name": "keys", "mountPath": "/keys"},
            {"name": "data", "mountPath": "/data", "subPath": "in"},
            {"name": "again", "mountPath": "/again", "readOnly": True},
        ],
        "livenessProbe": {"exec": {"command": ["true"]}},
    },
    metadata={"labels": {"app": "corral", names.TASK: "another"}, "annotations": {names.ORDERS: "go"}},
    initContainers=[
        {"name": "helper", "image": "a", "restartPolicy": "Always", "resources": {"requests": {"cpu": "100m"}}},
        {"name": "first", "image": "b", "args": ["$(TOKEN)"], "env": [from_secret("TOKEN", "mine")]},
    ],
    containers=[{"name": "second", "image": "c", "envFrom": [{"secretRef": {"name": "mine"}}]}],
    volumes=[
        {"name": "keys", "secret": {"secretName": "mine"}},
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "again", "persistentVolumeClaim": {"claimName": "data"}},
    ],
    nodeName="b",
    priorityClassName="urgent",
    automountServiceAccountToken=True,
    imagePullSecrets=[{"name": "theirs"}],
    securityContext={"fsGroup": 100},
)
BORROWING = manifest(
    {
        "args": ["$(TOKEN)", "$(UNKNOWN) $HOME"],
        "env": [from_secret("TOKEN", "theirs")],
        "envFrom": [{"configMapRef": {"name": "more"}, "prefix": "X_"}],
        "volumeMounts": [{"name": "keys", "mountPath": "/keys"}, {"name": "share", "mountPath": "/share"}],
    },
    volumes=[
        {"name": "keys", "secret": {"secretName": "theirs"}},
        {"name": "share", "nfs": {"server": "s", "path": "/"}},
    ],
    imagePullSecrets=[{"name": "theirs"}],
    serviceAccountName="robot",
    hostPID=True,
)


def test_a_plain_command_is_one_pod_on_its_node():
    (one,) = blueprints(job({"gpus": 2, "memory": 8 * GIB, "disk": GIB}, time_limit=600), runtime_class="nvidia")
    pod = one.workload["spec"]
    (container,) = pod["containers"]
    assert (objects(one), one.wrapped, container["command"]) == ([one.workload], False, ["echo", "$$(HOME) $$$$"])
    assert container["resources"] == {
        "requests": {"cpu": "1", "memory": "8Gi", "nvidia.com/gpu": "2", "ephemeral-storage": "0"},
        "limits": {"memory": "8Gi", "nvidia.com/gpu": "2", "ephemeral-storage": "1Gi"},
    }
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}
    assert pod["affinity"] == {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    assert (pod["activeDeadlineSeconds"], one.spare, pod["runtimeClassName"]) == (600 + 30 + 3600, 3600, "nvidia")
    assert pod["tolerations"] == [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]


def test_peers_have_the_names_of_their_attempts_service():
    first, second = blueprints(spec := job({"replicas": 2}))
    pod, service = second.workload["spec"], first.service
    assert first.waits
    assert service == second.service
    assert service["spec"]["selector"].items() <= second.workload["metadata"]["labels"].items()
    peers = env_of(pod["containers"][0])["CORRAL_PEERS"].split(",")
    assert peers[1] == f"{pod['hostname']}.{pod['subdomain']}:20000"
    assert pod["subdomain"] == service["metadata"]["name"]
    again = Job(JobId(7), spec, "ada", 0.0, attempts=(Attempt(1, 0.0, 1.0),))
    assert planner().placement("a", spec.roles[0], True, again, 0).address == NAMES.address(again.id, 2, "main", 0)


@pytest.mark.parametrize(
    ("spec", "kind", "deadline"),
    [
        (job(), "Job", None),
        (job(time_limit=86400, debug=True, debug_hold=7 * 86400), "Job", 86400 + 6 * 3600 + 30 + 3600),
        (job(interactive=True), "Pod", 1000),
        (replace(manifest(kind="Pod"), time_limit=900), "Pod", 1000),
    ],
)
def test_a_tenant_makes_jobs_but_for_what_may_idle(spec, kind, deadline):
    (one,) = blueprints(spec, "tenant", pod_life=1000)
    pod = pod_of(one)["spec"]
    assert (one.workload["kind"], pod.get("activeDeadlineSeconds")) == (kind, deadline)
    assert pod["containers"][0]["resources"] == {"requests": {"cpu": "1"}, "limits": {"cpu": "1"}}


def test_a_tenants_choice_of_nodes_becomes_affinity():
    spec = job({"gpus": 1}, gpu_model="V100", nodes=("a", "b"), node_labels={"rack": "1"}, spread=True)
    pod = spec_of(spec, "tenant", products=lambda model: [f"Tesla-{model}"])
    product = {"key": "nvidia.com/gpu.product", "operator": "In", "values": ["Tesla-V100"]}
    assert pod["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] == [
        {"matchExpressions": [product], "matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
        for name in "ab"
    ]
    assert (pod["nodeSelector"], len(pod["affinity"]["podAntiAffinity"][REQUIRED])) == ({"rack": "1"}, 1)


@pytest.mark.parametrize("debug", [False, True])
def test_no_secret_stands_in_a_pod(debug):
    role = {"env": {"A": "x${{ secrets.OWN }}"}, "registry_login": RegistryLogin(None, "me", "pull-s3cret")}
    hold = {"debug": debug, "debug_hold": 60}
    own = job(role, secrets={"OWN": "own-s3cret"}, stored_secrets=("KEY",), **hold)
    (plain,), (pod,) = blueprints(own), blueprints(replace(ELABORATE, **hold), bundles=BUNDLES)
    assert "s3cret" not in json.dumps([plain.workload, pod.workload])
    assert {"xown-s3cret", STORED} < set(hidden(plain))
    assert "--token=pod-s3cret" in hidden(pod)
    assert plain.workload["spec"]["imagePullSecrets"] == [{"name": plain.secrets[1]["metadata"]["name"]}]


def test_a_users_pod_keeps_what_is_its_own_and_names_nothing_else():
    (one,) = blueprints(ELABORATE, bundles=BUNDLES)
    text, pod = json.dumps(one.workload), one.workload["spec"]
    assert not [word for word in ("mine", "theirs", "urgent", 'nodeName"', "another", '"app"', '"go"') if word in text]
    main, second = pod["containers"]
    assert (pod["automountServiceAccountToken"], pod["securityContext"]) == (False, {"fsGroup": 100})
    assert (one.containers, "livenessProbe" in main) == (("first", "work"), True)
    assert "NVIDIA_VISIBLE_DEVICES" not in env_of(main)
    assert env_of(second)["NVIDIA_VISIBLE_DEVICES"] == "void"
    assert main["resources"]["requests"] == {"cpu": "2", "memory": "1Gi", "nvidia.com/a100": "1"}
    assert [volume["persistentVolumeClaim"] for volume in pod["volumes"] if "persistentVolumeClaim" in volume] == [
        {"claimName": "claim-data"}
    ]
    address, literal = main["command"][2:]
    assert (address[:7], address[-3:], literal) == ("--at=$(", "):3", "$$(IP)")
    assert env_of(main)[address[7:-3]] == env_of(main)["IP"] == {"fieldRef": {"fieldPath": "status.podIP"}}


def test_only_an_admins_pod_borrows_from_the_namespace():
    pod = spec_of(BORROWING, admin=True)
    (main,) = pod["containers"]
    assert env_of(main)["TOKEN"]["secretKeyRef"]["name"] == pod["imagePullSecrets"][0]["name"] == "theirs"
    assert (main["envFrom"][0]["prefix"], main["command"][2]) == ("X_", "$(UNKNOWN) $$HOME")
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    assert volumes["keys"]["projected"]["sources"][0]["secret"]["name"] == "theirs"
    assert "nfs" in volumes["share"]
    with pytest.raises(Refusal, match='needs the Secret "theirs"'):
        blueprints(manifest({"env": [from_secret("TOKEN", "theirs")]}))


@pytest.mark.parametrize("nothing", [None, {}])
def test_an_empty_source_beside_another_takes_no_name_of_a_secret_into_the_pod(nothing):
    origin = {"secretKeyRef": {"name": "theirs", "key": "token", "optional": True}, "fileKeyRef": nothing}
    main = {"name": "a", "image": "b", "command": ["c"], "env": [{"name": "X", "valueFrom": origin}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "x"}, "spec": {"containers": [main]}}
    reading = formats.read_jobs(json.dumps(pod))
    assert reading.errors or "theirs" not in json.dumps(spec_of(reading.jobs[0]))


def test_no_fs_group_changes_the_other_volumes_of_a_shared_claim():
    def mounts(read_only, trusted=False):
        task = SimpleNamespace(role=PLAIN, container=None, stocks=(), volumes=[Bind("a", "all/a", "/a", read_only)])
        return Stowage(task, {"securityContext": {"fsGroup": 7}}, Parcel("p", ()), trusted).mounts(task, {}, None)

    with pytest.raises(Refusal, match="fsGroup"):
        mounts(read_only=False)
    assert mounts(read_only=True)[1]["subPath"] == mounts(read_only=False, trusted=True)[1]["subPath"] == "a"


@pytest.mark.parametrize(
    "spec",
    [
        manifest(volumes=[{"name": "v", "csi": {"driver": "d", "nodePublishSecretRef": {"name": "theirs"}}}]),
        manifest(volumes=[{"name": "v", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}]),
        manifest(resourceClaims=[{"name": "card", "resourceClaimName": "theirs"}]),
        manifest({"readinessProbe": {"httpGet": {"host": "elsewhere.example", "port": 80}}}),
        manifest(runtimeClassName="unguarded"),
    ],
)
def test_what_reaches_into_the_cluster_needs_an_admin(spec):
    with pytest.raises(Refusal, match="needs an admin's consent"):
        blueprints(spec)
    assert blueprints(spec, admin=True)


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        (job({"image": None}), "--image, or have an admin give the queue one"),
        (job({"mounts": (Mount("/data", "/data"),)}), "--volume NAME:PATH"),
        (job(exclusive=True), "all the GPUs of a node"),
        (job({"script": "x" * 2**21}), "a Kubernetes Secret holds 1Mi"),
        (replace(manifest({"command": []}), debug=True), "Give it a `command`"),
    ],
)
def test_refusals_say_what_to_do(spec, advice):
    assert advice in planner("tenant").refusal(spec)


def test_a_claim_that_is_only_read_is_attached_so():
    pod = spec_of(job({"volumes": (VolumeMount("data", "/data", True),)}))
    assert {"claimName": "claim-data", "readOnly": True} in [one.get("persistentVolumeClaim") for one in pod["volumes"]]


def test_a_gang_without_a_command_keeps_its_entry_point():
    spec = manifest({"command": [], "args": ["--fast"]})
    first, _ = blueprints(replace(spec, gang=True, roles=(replace(spec.roles[0], replicas=2),)))
    (main,) = first.workload["spec"]["containers"]
    assert (first.wrapped, main["args"], "command" in main) == (False, ["--fast"], False)


def generated(seed):
    pick = random.Random(seed).choice
    roles = tuple(
        Role(
            name,
            *pick([(("run", "$(A)", ""), None), ((), "echo é")]),
            replicas=pick([1, 1, 2]),
            gpus=pick([None, 2]),
            millicpus=pick([None, 1, 1500]),
            memory=pick([None, 10**9]),
            memory_limit=pick([None, 0, 2 * GIB]),
            disk=pick([None, GIB]),
            image=pick(["busybox", "localhost:5000/a/b:1"]),
            registry_login=pick([None, RegistryLogin(None, "me", "word")]),
            env=pick([{}, {"a.b-c": "$1", "EMPTY": ""}]),
            ports={"ssh": 1, "Many_Ports": 3},
            ssh=pick([None, Ssh()]),
            workdir=pick([None, "sub", "/there"]),
            volumes=pick([(), (VolumeMount("Data", "data"), VolumeMount("Data", "/dev/shm", True))]),
        )
        for name in pick([["main"], ["_Odd__Name_", "x" * 63], ["_"]])
    )
    return JobSpec(
        roles,
        gang=pick([True, False]),
        array=pick([None, parse_array("3")]),
        time_limit=pick([None, 0.5, 10**9]),
        **pick([{}, {"debug": True, "debug_hold": 60}, {"interactive": True}, {"terminal": True}]),
        code=pick([None, Code("snapshot")]),
        stored_secrets=pick([(), ("KEY",)]),
        variables=pick([(), ("lsf",), ("openpai",)]),
        gpu_model=pick([None, "V100, RTX 3090"]),
        gpu_memory=pick([None, 16 * GIB]),
        nodes=pick([(), ("a", "b")]),
        avoided_nodes=pick([(), ("c", "d")]),
        spread=pick([False, True]),
        affinity=pick([(), ((Match("rack", "Gt", ("1",)),), (Match("metadata.name", "In", ("b", "e")),))]),
        tolerations=pick([(), (Toleration(), Toleration(None, "x"), Toleration("k", "v", "NoExecute"))]),
    )


def with_image(spec):
    return replace(spec, roles=tuple(replace(role, image=role.image or "busybox", mounts=()) for role in spec.roles))


@pytest.mark.parametrize("mode", ["owner", "tenant"])
def test_the_api_server_accepts_all_objects_and_they_ask_for_what_was_counted(control_plane, mode):
    namespace = control_plane.namespace().name
    specs = [with_image(spec) for file in EXAMPLES for spec in formats.read_jobs(file.read_bytes()).jobs]
    specs += [replace(ELABORATE, debug=True, debug_hold=60), BORROWING]
    specs += map(generated, range(int(os.environ.get("BLUEPRINT_SEEDS", "15"))))
    for spec in specs:
        one = blueprints(spec, mode, admin=spec is BORROWING, bundles=BUNDLES)[0]
        for item in objects(one):
            collection = path(item["kind"].lower() + "s", namespace)
            control_plane.api("POST", f"{collection}?dryRun=All&fieldValidation=Strict", item)
        assert amounts.of_pod(pod_of(one))[1:3] == spec.roles[0].resources[1:3]
