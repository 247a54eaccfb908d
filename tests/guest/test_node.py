"""The guest does what tests may expect of a Kubernetes node."""

import subprocess
import urllib.request

import pytest

from tests.control_plane import program
from tests.guest.node import cluster
from tests.guest.node_image import BUSYBOX, PYTHON
from tests.harness import free_port, until

pytestmark = pytest.mark.timeout(1800)

SERVES = "echo hello > /data/index.html; httpd -p 8000 -h /data; echo one; until [ -e /go ]; do sleep 1; done; echo two"
WEB = f"""
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{name: data}}
spec: {{accessModes: [ReadWriteMany], resources: {{requests: {{storage: 1Gi}}}}}}
---
apiVersion: v1
kind: Service
metadata: {{name: peers}}
spec: {{clusterIP: None, selector: {{app: web}}}}
---
apiVersion: v1
kind: Service
metadata: {{name: front}}
spec: {{ports: [{{port: 80, targetPort: 8000}}], selector: {{app: web}}}}
---
apiVersion: v1
kind: Pod
metadata: {{name: web, labels: {{app: web}}}}
spec:
  hostname: main-0
  subdomain: peers
  volumes: [{{name: data, persistentVolumeClaim: {{claimName: data}}}}]
  containers:
    - name: main
      image: {BUSYBOX}
      command: [sh, -c, '{SERVES}; sleep infinity']
      resources: {{limits: {{nvidia.com/gpu: 1}}}}
      volumeMounts: [{{name: data, mountPath: /data}}]
"""
CALLS = """
import ssl, urllib.request as web
account = "/var/run/secrets/kubernetes.io/serviceaccount/"
for url in ("http://main-0.peers.default.svc:8000", "http://front"):
    print(web.urlopen(url).read().decode().strip())
request = web.Request("https://kubernetes.default.svc/api")
request.add_header("Authorization", "Bearer " + open(account + "token").read())
print(web.urlopen(request, context=ssl.create_default_context(cafile=account + "ca.crt")).status)
"""


@pytest.fixture(scope="module")
def node():
    with cluster(gpus=1) as node:
        node.plane.out("apply", "--filename=-", input=WEB)
        until(lambda: node.plane.kubectl("exec", "web", "--", "test", "-s", "/data/index.html").returncode == 0, 600)
        yield node


def spawn(node, *words):
    command = [program("kubectl"), "--kubeconfig", node.plane.kubeconfig, *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={"HOME": str(node.plane.root / "client")})


def test_logs_follow(node):
    with spawn(node, "logs", "--follow", "web") as logs:
        first = logs.stdout.readline()
        node.plane.out("exec", "web", "--", "touch", "/go")
        second = logs.stdout.readline()
        logs.kill()
    assert (first, second) == ("one\n", "two\n")


def test_exec_carries_input_and_the_exit_code(node):
    done = node.plane.kubectl("exec", "--stdin", "web", "--", "sh", "-c", "tr a-z A-Z; exit 3", input="quiet")
    assert (done.returncode, done.stdout) == (3, "QUIET")


def test_a_file_is_copied_into_a_claim_and_back(node, tmp_path):
    (tmp_path / "there").write_text("weights")
    node.plane.out("cp", tmp_path / "there", "web:/data/model")
    node.plane.out("cp", "web:/data/model", tmp_path / "back")
    assert (tmp_path / "back").read_text() == node.guest.out("cat /volumes/*/model") == "weights"


def test_a_port_is_forwarded(node):
    with spawn(node, "port-forward", "--address=127.0.0.1", "web", f"{(port := free_port())}:8000") as forward:
        try:
            forward.stdout.readline()
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert direct.open(f"http://127.0.0.1:{port}", timeout=120).read() == b"hello\n"
        finally:
            forward.kill()


def test_a_pod_reaches_a_peer_a_service_and_the_api_server_by_name(node):
    node.plane.out("run", "caller", f"--image={PYTHON}", "--restart=Never", "--", "python3", "-c", CALLS)
    until(lambda: node.plane.json("get", "pod", "caller")["status"]["phase"] in ("Succeeded", "Failed"), 600)
    assert node.plane.out("logs", "caller").split() == ["hello", "hello", "200"]
