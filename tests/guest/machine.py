"""A throw-away machine, emulated by QEMU as an unprivileged user.

It can reach nothing but the ports of the host's loopback that it is given, and is reached only through loopback.
"""

import os
import pwd
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.guest.debian import run
from tests.harness import free_port, need, until

HOST = "10.0.2.100"  # where the guest finds the ports that it may reach
KERNEL_FLAGS = "root=/dev/nvme0n1 rootwait rw console=ttyS0 loglevel=4 net.ifnames=0 mitigations=off no_timer_check"


class Guest:
    """`inward` are ports that are the same on loopback and in the guest. `outward` maps HOST's ports to loopback's."""

    def __init__(self, image, inward=(), outward=None, cpus=2, memory="3G"):
        for program in ("qemu-system-x86_64", "qemu-img", "ssh", *(["socat"] if outward else [])):
            need(program)
        self.root, self._image = Path(tempfile.mkdtemp(prefix="corral-guest-", dir="/tmp")), image
        self._qemu = self._link = None
        self._port = free_port()
        rules = [f"hostfwd=tcp:127.0.0.1:{ours}-:{its}" for ours, its in [(self._port, 22), *((p, p) for p in inward)]]
        for its, ours in (outward or {}).items():  # without a command, QEMU would forward a single connection
            rules.append(f"guestfwd=tcp:{HOST}:{its}-cmd:socat STDIO TCP:127.0.0.1:{ours}")
        try:
            self._make_disk()
            self._boot(rules, cpus, memory)
        except BaseException:
            self.close()
            raise

    def run(self, script, user="root", timeout=600, **options):
        """A bash script that stops at the first error."""
        account = [] if user == "root" else ["runuser", "-u", user, "--", "env", "-C", f"/home/{user}"]
        command = [*self.ssh, shlex.join([*account, "bash", "-ec", script])]
        source = options or {"stdin": subprocess.DEVNULL}
        return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **source)

    def out(self, script, user="root", **options):
        done = self.run(script, user, **options)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def write(self, path, text):
        self.out(f"install -D -m 644 /dev/stdin {shlex.quote(path)}", input=text)

    def copy(self, source, folder):
        """A file, or a folder's content, with its modes and times. It will belong to root."""
        what = ["-C", source, "."] if source.is_dir() else ["--dereference", "-C", source.parent, source.name]
        with subprocess.Popen(["tar", "--create", *what], stdout=subprocess.PIPE) as tar:
            folder = shlex.quote(folder)
            self.out(f"mkdir -p {folder}; tar --extract --no-same-owner -C {folder}", stdin=tar.stdout)
        assert tar.returncode == 0

    def reboot(self):
        self.out("systemctl stop ssh; systemctl reboot")  # so that only the next boot's sshd can answer
        self._link.terminate()
        self._link.wait()
        self._wait_for_link()

    def save(self, folder):
        """Shut down, and keep the changes as an image that lies on top of the one that was booted."""
        self.run("systemctl poweroff")
        self._qemu.wait(300)
        shutil.copy(self.root / "changes", folder / "disk")
        for name in ("kernel", "key"):
            shutil.copy(self._image.folder / name, folder)

    def close(self):
        for process in filter(None, (self._link, self._qemu)):
            process.kill()
            process.wait()
        shutil.rmtree(self.root, ignore_errors=True)

    @property
    def ssh(self):
        return ["ssh", "-F", str(self.root / "ssh_config"), "guest"]

    def _make_disk(self):
        """The cache may be closed to `nobody`, so QEMU gets links."""
        layers, image = [], self._image
        while image:
            layers.insert(0, image.folder / "disk")
            image = image.below
        files = {f"disk{number}": disk for number, disk in enumerate(layers)}
        for name, source in (files | {"kernel": self._image.folder / "kernel"}).items():
            try:
                os.link(source, self.root / name)
            except OSError:
                run("cp", "--sparse=always", source, self.root / name)
        top, form = f"disk{len(layers) - 1}", "qcow2" if self._image.below else "raw"
        run("qemu-img", "create", "-f", "qcow2", "-b", top, "-F", form, "changes", cwd=self.root)

    def _boot(self, rules, cpus, memory):
        nobody = pwd.getpwnam("nobody")
        account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        for path in (self.root, self.root / "changes") if account else ():
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
        command = [
            *("qemu-system-x86_64", "-accel", "tcg,thread=multi", "-cpu", "Westmere,+rdrand", "-smp", str(cpus)),
            *("-m", memory, "-nodefaults", "-display", "none", "-serial", "stdio"),
            *("-kernel", "kernel", "-append", KERNEL_FLAGS),
            *("-drive", "file=changes,if=none,id=disk,cache=unsafe", "-device", "nvme,drive=disk,serial=disk"),
            *("-nic", ",".join(["user,model=virtio-net-pci,restrict=on,ipv6=off", *rules])),
        ]
        with open(self.root / "console", "w") as log:
            options = {"env": {"PATH": os.environ["PATH"]}, "cwd": self.root, "stdout": log, "stderr": log, **account}
            self._qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
        settings = {
            "HostName": "127.0.0.1",
            "Port": self._port,
            "User": "root",
            "IdentityFile": f'"{self._image.folder}/key"',
            "IdentitiesOnly": "yes",
            "BatchMode": "yes",
            "StrictHostKeyChecking": "no",
            "UserKnownHostsFile": "/dev/null",
            "LogLevel": "error",
            "ConnectTimeout": 120,  # on a busy host, handshakes that are given up early only slow the next
            "Ciphers": "chacha20-poly1305@openssh.com",  # the quickest under emulation
            "KexAlgorithms": "curve25519-sha256",
            "ControlPath": self.root / "link",
        }
        (self.root / "ssh_config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
        self._wait_for_link()

    def _wait_for_link(self):
        try:
            until(self._is_linked, timeout=900)
        except AssertionError:
            console = (self.root / "console").read_text(errors="replace")[-3000:]
            raise AssertionError(f"The guest did not come up. Its console ends with:\n{console}") from None

    def _is_linked(self):
        """All commands share one connection, since a handshake takes seconds."""
        assert self._qemu.poll() is None
        if self._link is None or self._link.poll() is not None:
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            self._link = subprocess.Popen([*self.ssh, "-M", "-N"], start_new_session=True, **quiet)
        return (self.root / "link").exists()
