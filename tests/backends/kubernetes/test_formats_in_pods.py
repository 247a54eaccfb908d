"""Jobs of each format, from the command line into pods that really run."""

import shutil
import subprocess
from contextlib import closing

import pytest

from tests.harness import BIN, need
from tests.nodes.sites import ClusterSite

SETTINGS = """
queues:
  normal: {default: true, image: busybox}
  full: {image: debian}
  bare: {}
stop_grace: 1s
"""
MANIFEST = """
apiVersion: v1
kind: Secret
metadata: {name: mine}
stringData: {token: "it's $(HOME)"}
---
apiVersion: batch/v1
kind: Job
metadata: {name: both}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      volumes: [{name: keys, secret: {secretName: mine}}, {name: lent, secret: {secretName: theirs}}]
      containers:
      - name: work
        image: busybox
        command: [sh, -c, 'printf "[%s]" "$@" "`cat /keys/token /lent/word`"', sh]
        args: ["$(TOKEN)", "on $(NODE)", "$$(NODE)", "$(WORD)"]
        volumeMounts: [{name: keys, mountPath: /keys}, {name: lent, mountPath: /lent}]
        env:
        - {name: TOKEN, valueFrom: {secretKeyRef: {name: mine, key: token}}}
        - {name: WORD, valueFrom: {secretKeyRef: {name: theirs, key: word}}}
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
      nodeName: b
      securityContext: {fsGroup: 0}
"""


@pytest.fixture(scope="module")
def site(control_plane, tmp_path_factory):
    with closing(ClusterSite(tmp_path_factory.mktemp("formats"), control_plane, settings=SETTINGS)) as one:
        one.kubectl("create", "secret", "generic", "theirs", "--from-literal=word=lent")
        yield one


def bsub(site, script, *flags):
    options = {"env": site.env, "cwd": site.folder, "text": True, "capture_output": True, "timeout": 120}
    done = subprocess.run([f"{BIN}/bsub", *flags], input=script, **options)
    assert done.returncode == 0, done.stderr
    job = done.stdout.partition("<")[2].partition(">")[0]
    return site.run("wait", job, "--timeout", "100").returncode, site.out("logs", job, "--task", "main.0")


@pytest.mark.parametrize("flags", [(), ("--debug",)])
def test_a_manifests_values_arrive_as_in_kubernetes(site, flags):
    name = f"both{len(flags)}"
    done = site.run("apply", *flags, "-f", site.write("job.yaml", MANIFEST.replace("both", name)))
    assert (done.returncode, "Kubernetes cluster" in done.stderr) == (0, False), done.stderr
    site.out("wait", name, "--timeout", "100")
    assert site.out("logs", name).strip() == "[it's $(HOME)][on b][$(NODE)][lent][it's $(HOME)lent]"


def test_what_the_namespace_lacks_too_is_refused(site):
    text = MANIFEST.replace("theirs", "nobodys").replace("both", "neither")
    assert 'needs the Secret "nobodys"' in site.refused("apply", "-f", site.write("lacking.yaml", text))


def test_a_user_without_an_account_runs_in_the_queues_image(site):
    guest = site.person(account=False)
    done = guest.run("run", "--", "sh", "-c", 'echo "$1"', "sh", "./train.py")
    assert (done.returncode, done.stdout) == (0, "./train.py\n")
    assert "--upload ." in done.stderr
    assert "corral queue set bare --image" in guest.refused("submit", "--queue", "bare", "--", "true")
    assert "needs an image" in guest.refused("submit", "--no-image", "--", "true")
    refused = subprocess.run([f"{BIN}/bsub", "-q", "bare", "true"], env=site.env, text=True, capture_output=True)
    assert refused.stderr.endswith("--image IMAGE\nJob not submitted.\n")
    assert "corral: The image cannot be pulled: " in site.run("run", "--image", "missing", "--", "true").stderr


def test_an_lsf_script_reads_its_input_and_launches_on_its_host(site):
    (site.folder / "in.txt").write_text("one\ntwo\n")
    script = """#!/bin/ash
wc -l; export A="it's"; blaunch sh -c 'echo "$A $LSF_PM_TASKID"' | sort; blaunch nowhere true\n"""
    code, log = bsub(site, script, "-n", "2", "-i", "in.txt")
    assert (code, log) == (2, "2\nit's 1\nit's 2\nblaunch: nowhere is not a host of this job, which has: localhost\n")


def test_blaunch_says_what_an_image_lacks_to_reach_other_pods(site):
    code, log = bsub(site, "#!/bin/ash\nblaunch hostname\n", "-n", "2", "-R", "span[ptile=1]")
    assert code == 2
    assert "Install openssh-server and openssh-client in the image" in log


def test_blaunch_and_mpirun_reach_the_other_pods(site):
    for program in ("/usr/sbin/sshd", "mpirun"):
        if not shutil.which(program):
            need(program)
    script = """export A="it's"; cd /tmp; last=${LSB_HOSTS##* }
echo typed | blaunch "$last" 'echo $(cat) $(uname -n) $A $CORRAL_INDEX $PWD'
mpirun -np 2 -bind-to none sh -c 'echo $OMPI_COMM_WORLD_RANK $(uname -n)' 2>/dev/null | sort
blaunch "$last" exit 9
"""
    code, log = bsub(site, script, "-q", "full", "-n", "2", "-R", "span[ptile=1]")
    assert code == 9, log
    assert log.endswith("typed main-1 it's 1 /tmp\n0 main-0\n1 main-1\n")
