"""The namespaces that pods live in. All are inside one user namespace, whose root is the test's account or `nobody`.

Each pod has a network of its own, joined to the others by a bridge that has no way out.
"""

import asyncio
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.harness import need

_NOBODY = pwd.getpwnam("nobody")
ACCOUNT = {"user": _NOBODY.pw_uid, "group": _NOBODY.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PYTHON, NSENTER = "/usr/bin/python3", "/usr/bin/nsenter"
SWITCH = "ip link add name bridge up type bridge; exec cat"
# `cat` is the pause process: it ends with its input, and orphans need no reaping while it ignores SIGCHLD.
POD = """busybox hostname "$1"
ip -batch - <<END
link set dev lo up
link add name eth0 up type veth peer name v$$ netns $3
address add $2/16 dev eth0
END
nsenter --target $3 --net ip link set dev v$$ master bridge up
exec unshare --pid --fork env --ignore-signal=CHLD cat"""
SOCKET = "import _socket as s, sys; n = s.socket(); s.socket(fileno=0).sendmsg([b'.'], [(1, 1, n.fileno().to_bytes(4, sys.byteorder))])"  # noqa: E501


def hand_over(file):
    """A path or a descriptor."""
    if ACCOUNT:
        os.chown(file, ACCOUNT["user"], ACCOUNT["group"])
    return file


def make_folder(path):
    if not path.exists():
        make_folder(path.parent)
        path.mkdir()
        hand_over(path)
    return path


def start(*command, **options):
    return subprocess.Popen(command, **{"env": {"PATH": PATH}, "cwd": "/", **ACCOUNT, **options})


def entering(pid, *spaces):
    return NSENTER, f"--target={pid}", "--user", "--preserve-credentials", *spaces


async def readable(descriptor):
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


async def ended(process):
    """Its exit code, as a shell gives it."""
    if process.poll() is None:
        descriptor = os.pidfd_open(process.pid)
        try:
            await readable(descriptor)
        finally:
            os.close(descriptor)
    return code if (code := process.wait()) >= 0 else 128 - code


class Holder:
    """A process that keeps namespaces alive until it is closed, or the test's process dies."""

    def __init__(self, *command):
        self._process = start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, process_group=0)
        self.pid = self._process.pid

    async def ready(self):
        self._process.stdin.write(b".")
        await readable(self._process.stdout)
        assert self._process.stdout.read(1), "an ordinary account cannot make namespaces here"

    async def close(self):
        self._process.stdin.close()
        self._process.stdout.close()
        await ended(self._process)


class Ground(Holder):
    """What all pods share: the bridge, the images, and a scratch folder."""

    def __init__(self):
        for program in ("bwrap", "busybox", "unshare", NSENTER, PYTHON, shutil.which("ip", path=PATH) or "ip"):
            need(program)
        self.root = hand_over(Path(tempfile.mkdtemp(prefix="corral-nodes-", dir="/tmp")))
        shutil.copy(shutil.which("busybox"), applets := make_folder(self.root / "busybox"))
        for name in set(subprocess.check_output(["busybox", "--list"], text=True).split()) - {"busybox"}:
            (applets / name).symlink_to("busybox")
        (self.root / "passwd").write_text("root:x:0:0:root:/root:/bin/sh\n")
        (self.root / "group").write_text("root:x:0:\n")
        super().__init__("unshare", "--map-root-user", "--net", "sh", "-ec", SWITCH)

    def sandbox(self, hostname, address):
        script = ("sh", "-ec", POD, "pause", hostname, address, str(self.pid))
        return Sandbox(*entering(self.pid), "unshare", "--net", "--uts", "--ipc", *script)

    def image(self, name):
        """The options of bwrap that lay it out: busybox alone, or else the programs of this machine."""
        words = [word for one in ("passwd", "group") for word in ("--bind", hand_over(self.root / one), f"/etc/{one}")]
        if "busybox" in name:
            return [*words, "--ro-bind", self.root / "busybox", "/bin", "--symlink", "../bin", "/usr/bin"]
        for folder in filter(os.path.exists, ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives")):
            words += (
                ["--symlink", os.readlink(folder), folder] if os.path.islink(folder) else ["--ro-bind", *[folder] * 2]
            )
        return [*words, "--tmpfs", "/usr/local", "--symlink", PYTHON, "/usr/local/bin/python"]

    async def close(self):
        await super().close()
        shutil.rmtree(self.root, ignore_errors=True)


class Sandbox(Holder):
    async def connect(self, port):
        """To the pod's own loopback. A socket belongs to the network in which it was made."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            await ended(start(*entering(self.pid, "--net"), PYTHON, "-ISc", SOCKET, stdin=theirs))
            theirs.close()
            with suppress(IndexError):
                inside = socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])
                inside.setblocking(False)
                try:
                    await asyncio.get_running_loop().sock_connect(inside, ("127.0.0.1", port))
                except OSError:
                    inside.close()
                    raise
                return await asyncio.open_connection(sock=inside)
        raise ConnectionRefusedError
