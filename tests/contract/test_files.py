"""Code, volumes, and the job files of other systems."""

import json

import pytest

from tests.lsf import Lsf
from tests.openpai_jobs import v2

MANIFEST = """
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {token: hush}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: knobs}, data: {LR: "0.1"}}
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
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      initContainers:
      - name: fetch
        image: IMAGE
        command: [sh, -c, echo fetched > /passed/set]
        volumeMounts: [{name: passed, mountPath: /passed}]
      containers:
      - name: fit
        image: IMAGE
        workingDir: /data
        command: [sh, -c, 'echo $0 $1 ${#TOKEN} $(cat /passed/set /knobs/LR) | tee model', $(LR), $$(LR)]
        envFrom: [{configMapRef: {name: knobs}}]
        env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: keys, key: token}}}]
        volumeMounts:
        - {name: data, mountPath: /data}
        - {name: passed, mountPath: /passed}
        - {name: knobs, mountPath: /knobs}
      volumes:
      - {name: data, persistentVolumeClaim: {claimName: data}}
      - {name: passed, emptyDir: {}}
      - {name: knobs, configMap: {name: knobs}}
"""


def test_each_task_starts_in_a_copy_of_the_upload(place):
    (place.folder / "code/lib").mkdir(parents=True)
    place.write("code/lib/word", "shipped\n")
    place.write("code/main", "#!/bin/sh\ncat lib/word; echo changed > lib/word\n")
    (place.folder / "code/main").chmod(0o755)
    job = place.submit("./main", "--upload=code", "--replicas=2")
    assert place.end(job) == ("succeeded", 0)
    assert [place.log(job, task=f"main.{index}")[0] for index in (0, 1)] == ["shipped"] * 2


def test_a_volume_takes_files_to_a_job_and_brings_its_results_back(place):
    place.out("volume", "put", place.write("set", "b\na\n"), "personal:")
    job = place.submit("sort /data/set > /data/sorted", "--volume=personal:/data")
    assert place.end(job) == ("succeeded", 0)
    reader = place.submit("cat /data/sorted; touch /data/more", "--volume=personal:/data:ro")
    place.out("volume", "get", "personal:sorted", ".")
    assert (place.lines("sorted"), place.end(reader), place.log(reader)[:2]) == (["a", "b"], ("failed", 1), ["a", "b"])


def test_a_manifest_runs_with_its_init_container_and_its_stored_objects(place):
    file = place.write("all.yaml", MANIFEST.replace("IMAGE", place.image))
    place.out("apply", *place.file_flags, "-f", file)
    assert (place.end("fit"), place.log("fit")[-1]) == (("succeeded", 0), "0.1 $(LR) 4 fetched 0.1")
    assert place.out("apply", *place.file_flags, "-f", file).count("unchanged") == 4
    assert place.out("get", "pods", "--no-headers", "-l", "job-name=fit").split()[2] == "Completed"
    place.out("delete", "-f", file, "--with-files")
    assert not json.loads(place.out("get", "pvc", "-o", "json"))["items"]


@pytest.mark.same_for_a_tenant
def test_an_openpai_file_runs_with_its_variables(place):
    text = v2("echo $PAI_JOB_NAME $PAI_CURRENT_TASK_ROLE_CURRENT_TASK_INDEX $PAI_HOST_IP_role_0", image=place.with_bash)
    job = place.out("submit", *place.file_flags, place.write("pai.yaml", text)).strip()
    assert place.end(job) == ("succeeded", 0)
    leader = place.client.job(job).tasks[0].address
    assert [place.log(job, task=f"role.{index}")[-1].split()[1:] for index in (0, 1)] == [["0", leader], ["1", leader]]


@pytest.mark.same_for_a_tenant
def test_a_bsub_script_runs_in_the_queues_image(place):
    script = "#BSUB -J tally\n#BSUB -o tally.%J\necho $LSB_JOBNAME $LSB_JOBID\n"
    for job in [Lsf(place).submit(input=first + script) for first in ("", "#!/bin/sh -u\n")]:
        assert place.end(job) == ("succeeded", 0)
        assert f"tally {job}" in place.lines(f"tally.{job}")
