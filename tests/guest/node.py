"""A real Kubernetes node for a control plane on loopback. Its kubelet, containerd and CoreDNS run only in a guest.

`python -m tests.guest.node` starts both, prints the path of an admin's kubeconfig, and stays until SIGTERM or Ctrl-C.
"""

import base64
import json
import shlex
import signal
import sys
from contextlib import closing, contextmanager, suppress

from tests.control_plane import LOOPBACK, ControlPlane
from tests.guest.machine import HOST, Guest
from tests.guest.node_image import ADDRESS, KUBECONFIG, KUBELET_SETTINGS, PODS, node_image
from tests.harness import free_port, until

API_SERVICE = "10.96.0.1"  # the `kubernetes` Service, for which the API server's certificate is valid
STORAGE_CLASS = "standard"
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}},  # the API server has no certificate to show
    "authorization": {"mode": "AlwaysAllow"},
    "clusterDNS": [ADDRESS],
    "clusterDomain": "cluster.local",
    "resolvConf": "",
    "runtimeRequestTimeout": "10m",
    "cgroupsPerQOS": False,  # looking after them keeps an emulated processor busy. Containers still get their limits
    "enforceNodeAllocatable": [],
}


class Node:
    """The plane needs its controller manager and scheduler. `gpus` are only a count: no pod gets a device."""

    def __init__(self, plane, name="guest", cpus=4, memory="8G", gpus=0, volumes=10):
        self.plane, self.name, self._volumes = plane, name, 0
        port, api_port = free_port(), int(plane.url.rpartition(":")[2])
        self.guest = Guest(node_image(), inward=[port], outward={443: api_port}, cpus=cpus, memory=memory)
        try:
            self._register()
            self._start(port)
            self._wait("{.status.conditions[?(@.type=='Ready')].status}=True")
            if gpus:
                self._set_status(capacity={"nvidia.com/gpu": str(gpus)})
                self._wait(rf"{{.status.allocatable.nvidia\.com/gpu}}={gpus}")
            self.add_volumes(volumes)
        except BaseException:
            self.close()
            raise

    def add_volumes(self, count):
        """Folders of the guest for claims of the default class, of any mode and up to 100Gi. Each serves one claim."""
        names = [f"{self.name}-{number}" for number in range(self._volumes, self._volumes + count)]
        self._volumes += count
        self.guest.out(shlex.join(["mkdir", "-p", "-m", "777", "/volumes", *(f"/volumes/{name}" for name in names)]))
        default = {"storageclass.kubernetes.io/is-default-class": "true"}
        storage_class = {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": STORAGE_CLASS, "annotations": default},
            "provisioner": "kubernetes.io/no-provisioner",
        }
        spec = {
            "storageClassName": STORAGE_CLASS,
            "capacity": {"storage": "100Gi"},
            "accessModes": ["ReadWriteOnce", "ReadWriteMany", "ReadOnlyMany"],
        }
        volumes = [
            _object("PersistentVolume", name, spec | {"hostPath": {"path": f"/volumes/{name}"}}) for name in names
        ]
        self._apply(storage_class, *volumes)

    def close(self):
        self.guest.close()

    def _register(self):
        """The API server calls a kubelet at its Hostname, which must be loopback. Only a cloud provider may say so."""
        self._apply(_object("Node", self.name, {}))
        self._set_status(
            addresses=[{"type": "Hostname", "address": LOOPBACK}, {"type": "InternalIP", "address": ADDRESS}]
        )

    def _start(self, port):
        authority = base64.b64encode(self.plane.certificate.read_bytes()).decode()
        config = json.loads(self.plane.kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {"server": f"https://{API_SERVICE}", "certificate-authority-data": authority}
        config["current-context"] = config["contexts"][0]["name"] = "node"
        self.guest.write(KUBECONFIG, json.dumps(config))
        self.guest.write(KUBELET_SETTINGS, json.dumps(KUBELET | {"port": port}))
        member = f"--kubeconfig={KUBECONFIG} --hostname-override={self.name}"
        service = "systemd-run --property=Restart=always --property=RestartSec=2 --unit"
        self.guest.out(f"""
            for chain in OUTPUT PREROUTING; do
                iptables -t nat -A $chain -d {API_SERVICE} -j DNAT --to-destination {HOST}
            done
            iptables -t nat -A POSTROUTING -s {PODS} -d {HOST} -j MASQUERADE
            systemctl start containerd
            {service} kubelet kubelet {member} --config={KUBELET_SETTINGS} --cloud-provider=external \\
                --housekeeping-interval=60s
            {service} kube-proxy kube-proxy {member} --cluster-cidr={PODS}
            {service} coredns coredns -conf /etc/kubernetes/Corefile
        """)

    def _wait(self, condition):
        wait = ("wait", f"node/{self.name}", f"--for=jsonpath={condition}", "--timeout=60s")
        try:
            until(lambda: self.plane.kubectl(*wait).returncode == 0, timeout=600)
        except AssertionError:
            raise AssertionError(self.guest.out("journalctl --unit kubelet --lines 30")) from None

    def _set_status(self, **status):
        patch = json.dumps({"status": status})
        self.plane.out("patch", "node", self.name, "--subresource=status", "--type=merge", "--patch", patch)

    def _apply(self, *items):
        self.plane.out("apply", "--filename=-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))


def _object(kind, name, spec):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


@contextmanager
def cluster(**options):
    """A node with a control plane of its own, whose pods get their ServiceAccount's token as in any cluster."""
    node_image()  # a first build takes minutes, for which no control plane should run
    with closing(ControlPlane(api_flags={"disable-admission-plugins": ""})) as plane:
        plane.start_controller_manager()
        plane.start_scheduler()
        with closing(Node(plane, **options)) as node:
            yield node


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), cluster(gpus=4, volumes=50) as node:
        print(f"The node is ready. To enter it: {shlex.join(node.guest.ssh)}", file=sys.stderr)
        print(node.plane.kubeconfig, flush=True)
        while True:
            signal.pause()


if __name__ == "__main__":
    main()
