import json
import os
import re
import subprocess
from base64 import b64decode
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corral.formats import read_jobs, write_jobs
from corral.formats.linting import under_preset
from corral.model.errors import Refusal
from corral.model.spec import JobSpec, Role, VolumeMount
from tests.control_plane import LOOPBACK
from tests.harness import until

GANG = """
name: 3D ResNet_50
image: host:5000/lab/train
registry_login: {username: ada, password: "${{ secrets.pass }}"}
secrets: {pass: open sesame, token: "t$(0)ken"}
gpu_model: V100
spread: true
volumes: [Lab_Data:/data:ro]
env: {ANSWER: "no", CLOCK: "1:30", PRICE: "$$5 $(RANK)", TOKEN: "$${{ secrets.token }}"}
roles:
  chief: {cpus: 0.5, run: [sh, -c, 'echo $RANK/$WORLD_SIZE $MASTER_ADDR "$ANSWER $CLOCK $PRICE $TOKEN"']}
  worker_A: {replicas: 2, gpus: 2, memory: 1.5Gi, shared_memory: 1Gi, run: 'echo $RANK $(echo $PET_NPROC_PER_NODE)'}
"""
SWEEP = '#BSUB -J "sweep[2-6:2,9]"\n#BSUB -q normal\n#BSUB -W 5\necho "$LSB_JOBNAME $(echo $LSB_JOBINDEX)"\n'
MANIFEST = """
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {token: hush}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: knobs}, data: {LR: "0.1"}, binaryData: {blob: /w==}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: fit}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 2
  backoffLimit: 3
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: 0
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: big, operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - {key: nvidia.com/gpu.product, operator: In, values: [NVIDIA-A10]}
              - {key: zone, operator: Exists}
      initContainers: [{name: fetch, image: x}]
      containers:
      - name: fit
        image: x
        workingDir: /data
        command: [train, $(LR), $$(LR)]
        envFrom: [{configMapRef: {name: knobs}}]
        env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: keys, key: token}}}, {name: "ON", value: "yes"}]
        resources: {limits: {nvidia.com/gpu: 1}}
        livenessProbe: {tcpSocket: {port: 80}}
        volumeMounts: [{name: data, mountPath: /data}, {name: tmp, mountPath: /tmp}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: tmp, emptyDir: {}}]
"""
OTHERS = (
    MANIFEST,
    f"name: {'long.' * 40}\narray: 1-2\nreplicas: 2\nnodes: [a, b]\ngpus: 1\ngpu_memory: 16Gi\nrun: train\n",
    "name: 'no'\ngit: https://host/lab.git\nvolumes: [a:in, a:/b]\nstored_secrets: [KEY]\nrun: a\n",
    "name: hosted\nimage: x\nmounts: [/a:/b]\ndisk: 1GB\nnode_labels: {a: '1'}\ngang: false\nreplicas: 2\nrun: train\n",
    "#BSUB -Is\n#BSUB -J shell\nbash\n",
    "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n selector: {matchLabels: {a: b}}\n"
    " template:\n  metadata: {labels: {a: b}}\n"
    "  spec: {containers: [{name: c, image: x, resources: {requests: {a.b/c: 1}}}]}\n",
)


def converted(text, format="kubernetes"):
    reading = read_jobs(text)
    assert reading.errors == ()
    return write_jobs(reading.jobs, format, reading.stored)


def output_of(pod, stored):
    """Runs its container's command here, with the variables that a kubelet would give it."""

    def expanded(text):
        return re.sub(r"\$\$|\$\(([^)]*)\)", lambda match: env.get(match[1], match[0]) if match[1] else "$", text)

    [container], env = pod["spec"]["containers"], {"PATH": os.defpath}
    for source in container.get("envFrom", ()):
        env |= stored[source["configMapRef"]["name"]]
    for variable in container["env"]:
        if secret := variable.get("valueFrom", {}).get("secretKeyRef"):
            env[variable["name"]] = stored[secret["name"]][secret["key"]]
        elif "valueFrom" in variable:
            facts = {"status.podIP": LOOPBACK}
            for part in ("labels", "annotations"):
                facts |= {f"metadata.{part}['{key}']": value for key, value in pod["metadata"][part].items()}
            env[variable["name"]] = facts[variable["valueFrom"]["fieldRef"]["fieldPath"]]
        else:
            env[variable["name"]] = expanded(variable.get("value", ""))
    return subprocess.check_output(list(map(expanded, container["command"])), env=env, text=True).strip()


def test_a_real_api_server_accepts_what_is_written(control_plane):
    text = "---\n".join(converted(source).text for source in (GANG, SWEEP, *OTHERS))
    done = control_plane.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", input=text)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("created") == text.count("\nkind: ")


def test_the_pods_that_the_job_controller_makes_find_their_places(control_plane, openpai):
    peers = openpai("echo $PAI_CURRENT_TASK_ROLE_CURRENT_TASK_INDEX $PAI_HOST_IP_train_1", role={"instances": 2})
    text = "---\n".join(converted(source).text for source in (GANG, SWEEP, peers))
    control_plane.start_controller_manager()
    made = control_plane.json("apply", "-f", "-", input=text)["items"]
    pods = until(lambda: len(found := control_plane.json("get", "pods")["items"]) == 9 and found)
    control_plane.out("delete", "jobs", "--all", "--wait=false")  # or they would land on another test's nodes
    stored = {one["metadata"]["name"]: one["data"] for one in made if one["kind"] == "ConfigMap"}
    for secret in (one for one in made if one["kind"] == "Secret"):
        stored[secret["metadata"]["name"]] = {key: b64decode(value).decode() for key, value in secret["data"].items()}
    name = "job-3d-resnet-50"
    assert {f"{pod['spec']['hostname']}.{pod['spec'].get('subdomain')}": output_of(pod, stored) for pod in pods} == {
        f"{name}-chief-0.{name}": f"0/3 {name}-chief-0.{name} no 1:30 $$5 $(RANK) $t$(0)ken",
        f"{name}-worker-a-0.{name}": "1 2",
        f"{name}-worker-a-1.{name}": "2 2",
        **{f"sweep-{n}.None": f"sweep[{index}] {index}" for n, index in enumerate((2, 4, 6, 9))},
        **{f"trial-{n}.trial": f"{n} trial-1.trial" for n in range(2)},
    }
    for service in (one for one in made if one["kind"] == "Service"):
        members = [pod for pod in pods if pod["spec"].get("subdomain") == service["metadata"]["name"]]
        assert service["spec"]["clusterIP"] == "None"
        assert all(service["spec"]["selector"].items() <= pod["metadata"]["labels"].items() for pod in members)
    assert (
        '"host:5000": {"username": "ada", "password": "open sesame"}' in stored[f"{name}-registry"][".dockerconfigjson"]
    )


def test_the_control_plane_keeps_to_loopback_and_checks_rights(control_plane):
    control_plane.start_controller_manager()
    control_plane.start_scheduler()
    assert control_plane.kubectl("auth", "can-i", "list", "pods", "--as=stranger").stdout == "no\n"
    assert control_plane.addresses() == {LOOPBACK}
    [advertised] = json.loads(control_plane.out("get", "--raw=/api"))["serverAddressByClientCIDRs"]
    assert control_plane.url.endswith(advertised["serverAddress"])


def test_a_role_keeps_its_size_its_gpu_model_and_its_volumes():
    chief, worker = read_jobs(converted(GANG).text).jobs
    [role] = worker.roles
    assert (role.replicas, role.gpus, role.memory, role.shared_memory) == (2, 2, 3 * 2**29, 2**30)
    assert (chief.roles[0].millicpus, chief.affinity) == (500, ())
    assert "Tesla-V100-SXM2-32GB" in worker.affinity[0][0].values
    assert [
        (shelf.source, mount.target) for shelf, mount in zip(role.pod.shelves, role.pod.main.mounts, strict=True)
    ] == [("lab-data", "/data")]


def test_what_is_invented_or_lost_is_named():
    warnings = "\n".join(
        converted(GANG).warnings + converted(SWEEP).warnings + converted("run: a\npriority: -1").warnings
    )
    for word in ("ubuntu:24.04", '"normal"', "plain text", "lab-data", "Job of its own", "backoffLimit", "priority"):
        assert word in warnings


def test_a_sleep_is_still_found_in_a_converted_script():
    assert under_preset(read_jobs(converted(SWEEP + "sleep infinity\n").text), "nautilus").errors


@pytest.mark.parametrize(
    "text", ["array: 1-2001\nrun: a", "array: 1-51\nreplicas: 2\nrun: a", f"run: {'a' * 2**17}"], ids=len
)
def test_what_could_not_run_is_refused(text):
    with pytest.raises(Refusal, match="up to"):
        converted(text)


def test_a_manifest_comes_back_the_same():
    def content(reading):
        return [replace(one, identity=replace(one.identity, digest="")) for one in (*reading.jobs, *reading.stored)]

    assert content(read_jobs(converted(MANIFEST).text)) == content(read_jobs(MANIFEST))


def test_a_manifest_keeps_in_a_native_file_what_that_can_hold(job_of):
    job = job_of(converted(MANIFEST, "native").text)
    [role] = job.roles
    assert (role.command, role.workdir, role.volumes) == (
        ("train", "0.1", "$(LR)"),
        "/data",
        (VolumeMount("data", "/data"),),
    )
    assert {name: job.reveal(value) for name, value in role.env.items()} == {"LR": "0.1", "TOKEN": "hush", "ON": "yes"}
    assert (job.deadline, job.affinity[0][0].values, role.replicas, job.failure_budget) == (600, ("NVIDIA-A10",), 4, 3)


@pytest.mark.parametrize("format", ["native", "openpai", "lsf"])
def test_the_other_formats_name_what_they_drop_of_a_manifest(format):
    warnings = "\n".join(converted(MANIFEST, format).warnings)
    lost = "fetch /tmp ttlSeconds JOB_COMPLETION_INDEX"
    lost += " tolerations zone parallelism backoffLimit activeDeadlineSeconds" * (format != "native")
    assert [word for word in (*lost.split(), "PersistentVolumeClaim", "knobs") if word not in warnings] == []


TEXT = st.text(" \t\n#:-,[{&*|<'\"%\\~$()a1é", max_size=8) | st.sampled_from(["No", "1_0", "0o7", "1e3", "~", "1:2"])


@settings(max_examples=15)
@given(TEXT, TEXT)
def test_text_survives_the_way_there_and_back(name, text):
    job = JobSpec((Role(command=("x", text), env={"A": text}),), name=name)
    there = write_jobs([job], "kubernetes").text
    assert read_jobs(there).warnings == ()
    [role] = read_jobs(converted(there, "native").text).jobs[0].roles
    assert (role.command, role.env["A"]) == (("x", text), text)
