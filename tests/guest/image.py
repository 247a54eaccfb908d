"""The guest's disk and kernel. They are built once, in `build/guest` or in the folder that CORRAL_GUEST_CACHE names."""

import fcntl
import hashlib
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.guest import debian
from tests.guest.debian import inside, run
from tests.harness import need
from tests.machine import need_root

CHECKOUT = Path(__file__).parents[2]
SYSTEM = ("systemd", "systemd-sysv", "udev", "dbus", "kmod", "iproute2", "procps", "openssh-server", "sudo")
PACKAGES = (*SYSTEM, "python3-venv", "containerd", "runc", "containernetworking-plugins", "iptables")
NEWER_SYSTEMD = ("systemd", "systemd-sysv", "udev", "libsystemd0", "libsystemd-shared", "libudev1")
FILES = {
    "etc/hostname": "guest\n",
    "etc/hosts": "127.0.0.1 localhost guest\n",
    "etc/resolv.conf": "",
    "etc/systemd/network/wired.network": (
        "[Match]\nName=eth0\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\nLinkLocalAddressing=no\n"
    ),
    "etc/ssh/sshd_config.d/guest.conf": "MaxSessions 100\n",
}


@dataclass(frozen=True)
class Image:
    folder: Path  # has `disk`, `kernel` and root's ssh `key`
    below: "Image | None" = None  # for a disk that holds only the changes to another


def cached(name, recipe, build):
    """The folder that `build` has filled. `recipe` is all that its content depends on."""
    cache = Path(os.environ.get("CORRAL_GUEST_CACHE") or CHECKOUT / "build/guest").resolve()
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    with open(cache / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                (result := Path(scratch, "result")).mkdir()
                build(result, Path(scratch))
                result.rename(folder)
    return folder


def debian_image(newer_systemd=False):
    """With Debian 12's systemd 252, or 254 from its backports."""
    packages = [f"{name}/{debian.BACKPORTS}" for name in NEWER_SYSTEMD if newer_systemd]
    packages += [name for name in PACKAGES if not (newer_systemd and name in NEWER_SYSTEMD)]
    return Image(cached("debian", (packages, FILES), lambda result, scratch: _build(packages, result, scratch)))


def _build(packages, result, scratch):
    need_root()
    for program in ("apt-get", "mke2fs", "ssh-keygen"):
        need(program)
    apt, root = debian.Apt(scratch / "apt"), scratch / "root"
    debian.bootstrap(apt, root, packages)
    debian.unpack(root, [apt.fetch_alone(apt.kernel(), scratch / "kernel")])
    kernel = next(root.glob("boot/vmlinuz-*"))
    inside(root, "depmod", kernel.name.removeprefix("vmlinuz-"))
    shutil.move(kernel, result / "kernel")
    for name, text in FILES.items():
        (root / name).write_text(text)
    run("ssh-keygen", "-t", "ed25519", "-N", "", "-C", "guest", "-f", result / "key")
    (root / "root/.ssh").mkdir(exist_ok=True)
    shutil.move(result / "key.pub", root / "root/.ssh/authorized_keys")
    inside(root, "systemctl", "enable", "systemd-networkd")
    inside(root, "systemctl", "disable", "containerd", "systemd-networkd-wait-online")
    inside(root, "touch", "/etc/.updated", "/var/.updated")  # or each boot would rebuild the caches
    run("mke2fs", "-t", "ext4", "-d", root, result / "disk", "12G")
