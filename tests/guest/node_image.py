"""The disk of a Kubernetes node: its programs, their fixed settings, and container images, since it has no registry."""

import hashlib
import io
import json
import shutil
import tarfile
from contextlib import closing

from tests.control_plane import program
from tests.guest import debian
from tests.guest.debian import run
from tests.guest.image import Image, cached, debian_image
from tests.guest.machine import Guest
from tests.harness import need

PAUSE = "localhost/pause:1"
BUSYBOX = "localhost/busybox:1"  # sh, tar, nc, httpd, wget, nslookup
PYTHON = "localhost/python:1"  # Debian, with bash and python3
ADDRESS, PODS = "10.0.2.15", "10.244.0.0/24"
KUBECONFIG, KUBELET_SETTINGS = "/etc/kubernetes/kubeconfig", "/etc/kubernetes/kubelet.json"
CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "/etc/cni/net.d" }}
"""
COREFILE = f""".:53 {{
    bind {ADDRESS}
    errors
    kubernetes cluster.local in-addr.arpa {{
        kubeconfig {KUBECONFIG} node
        pods insecure
    }}
}}
"""
BRIDGE = {
    "type": "bridge",
    "bridge": "pods",
    "isDefaultGateway": True,
    "hairpinMode": True,
    "ipam": {"type": "host-local", "subnet": PODS},
}
FILES = {
    "/etc/containerd/config.toml": CONTAINERD,
    "/etc/cni/net.d/pods.conflist": json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [BRIDGE]}),
    "/etc/kubernetes/Corefile": COREFILE,
    "/etc/modules-load.d/pods.conf": "overlay\nbr_netfilter\n",
    "/etc/sysctl.d/pods.conf": "net.ipv4.ip_forward = 1\nnet.ipv6.conf.default.disable_ipv6 = 1\n",
}


def node_image():
    """The programs are only copied here. They must never run on the host."""
    below, programs = debian_image(), [program(name) for name in ("kubelet", "kube-proxy", "coredns")]
    need("busybox")

    def build(result, scratch):
        archives = _container_images(scratch)
        with closing(Guest(below)) as guest:
            for path, text in FILES.items():
                guest.write(path, text)
            for path in programs:
                guest.copy(path, "/usr/local/bin")
            guest.out("systemctl enable --now containerd")
            for path in archives:
                with open(path) as archive:
                    guest.out("ctr --namespace k8s.io images import -", stdin=archive, timeout=1200)
            guest.save(result)

    recipe = (below.folder.name, FILES, [path.stat().st_size for path in programs], PAUSE, BUSYBOX, PYTHON)
    return Image(cached("node", recipe, build), below)


def _container_images(scratch):
    small, large = scratch / "busybox", scratch / "python"
    for folder in ("bin", "etc", "root", "tmp", "usr/bin"):
        (small / folder).mkdir(parents=True)
    (small / "tmp").chmod(0o1777)
    (small / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
    (small / "usr/bin/env").symlink_to("/bin/busybox")
    shutil.copy(shutil.which("busybox"), small / "bin")
    for applet in set(run("busybox", "--list").split()) - {"busybox"}:
        (small / "bin" / applet).symlink_to("busybox")
    debian.bootstrap(debian.Apt(scratch / "apt"), large, ["python3"])
    debian.inside(large, "sh", "-c", "rm -r /dev/* /usr/share/doc /usr/share/locale /usr/share/man")
    images = [(PAUSE, small, ["sleep", "infinity"]), (BUSYBOX, small, ["sh"]), (PYTHON, large, ["python3"])]
    return [_archive(*image, scratch / f"{number}.tar") for number, image in enumerate(images)]


def _archive(name, root, command, path):
    """One layer, in the form of `docker save`."""
    run("tar", "--create", "--numeric-owner", "--file", layer := path.with_suffix(".layer"), "-C", root, ".")
    with open(layer, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Cmd": command, "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    with tarfile.open(path, "w") as archive:
        archive.add(layer, "layer.tar")
        for member, value in (("config.json", config), ("manifest.json", manifest)):
            entry, content = tarfile.TarInfo(member), json.dumps(value).encode()
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path
