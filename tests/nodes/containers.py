"""A container's processes, their input and output, and its log as a container runtime keeps it."""

import asyncio
import fcntl
import json
import os
import signal
import struct
import termios
import time
from contextlib import suppress
from pathlib import Path

from tests.nodes.sandboxes import ended, entering, hand_over, readable, start

OUT, ERR = 1, 2
LONGEST_LINE = 16384
CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETUID")
TIOCSPTLCK, TIOCGPTPEER = 0x40045431, 0x5441


class CannotStart(Exception):
    pass


class Process:
    """Its output goes to each of `listeners`, which take a stream's number and bytes."""

    def __init__(self, command, stdin, terminals=None, **options):
        """`terminals` is the ptmx device, if it is to have a terminal."""
        self.listeners, self._is_terminal = [], bool(terminals)
        if terminals:
            master = os.open(terminals, os.O_RDWR | os.O_NOCTTY)
            fcntl.ioctl(master, TIOCSPTLCK, struct.pack("i", 0))
            theirs = [fcntl.ioctl(master, TIOCGPTPEER, os.O_RDWR | os.O_NOCTTY | os.O_CLOEXEC)] * 3
            self._input, self._outputs = os.dup(master), {OUT: master}
        else:
            (first, self._input), (out, second), (err, third) = (os.pipe() for _ in range(3))
            theirs, self._outputs = [first, second, third], {OUT: out, ERR: err}
        streams = dict(zip(("stdin", "stdout", "stderr"), map(hand_over, theirs), strict=True))
        self.popen = start(*command, start_new_session=True, **streams, **options)
        for descriptor in set(theirs):
            os.close(descriptor)
        os.set_blocking(self._input, False)
        if not stdin:
            self.close_input()

    async def pump(self):
        """Until nothing holds its output open."""
        try:
            await asyncio.gather(*(self._pump(*pair) for pair in self._outputs.items()))
        finally:
            self._is_terminal = False
            self.close_input()

    async def write(self, data):
        while data and self._input is not None:
            try:
                data = data[os.write(self._input, data) :]
            except BlockingIOError:
                await asyncio.sleep(0.002)
            except OSError:
                return

    def resize(self, rows, columns):
        if self._is_terminal:
            fcntl.ioctl(self._input, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def close_input(self):
        if self._input is not None and not self._is_terminal:
            os.close(self._input)
            self._input = None

    async def _pump(self, stream, descriptor):
        try:
            while data := await _read(descriptor):
                for listener in list(self.listeners):
                    await listener(stream, data)
        finally:
            os.close(descriptor)


class Log:
    """`entries` are times in nanoseconds with text. A line gets there only once it is whole, or very long."""

    def __init__(self):
        self.entries, self.is_closed, self.grown = [], False, asyncio.Event()
        self._rests = {OUT: b"", ERR: b""}

    async def add(self, stream, data):
        *lines, rest = (self._rests[stream] + data).split(b"\n")
        for line in lines:
            self.entries.append((time.time_ns(), self._cut(line.removesuffix(b"\r")) + b"\n"))
        self._rests[stream] = self._cut(rest)
        self._wake()

    def close(self):
        self.entries += [(time.time_ns(), rest) for rest in self._rests.values() if rest]
        self.is_closed = True
        self._wake()

    def _cut(self, text):
        while len(text) > LONGEST_LINE:
            self.entries.append((time.time_ns(), text[:LONGEST_LINE]))
            text = text[LONGEST_LINE:]
        return text

    def _wake(self):
        self.grown.set()
        self.grown = asyncio.Event()


class Container:
    def __init__(self, spec, env):
        self.spec, self.log, self.done = spec, Log(), asyncio.Event()
        self._env, self._pid, self._mounts, self._pin = env, None, None, None

    async def start(self, sandbox, command, layout, shares_processes):
        """`layout` is the options of bwrap that make its files."""
        self._reports, theirs = os.pipe()
        held, release = os.pipe()
        kept = [theirs, held, os.open(f"/proc/{sandbox.pid}/ns/pid_for_children", os.O_RDONLY)]
        words = [*entering(sandbox.pid, "--net", "--uts", "--ipc"), "/usr/bin/bwrap", "--json-status-fd", str(theirs)]
        words += ["--pidns", str(kept[2])] if shares_processes else ["--unshare-pid", "--as-pid-1", "--die-with-parent"]
        words += ["--cap-drop", "ALL", *(word for name in CAPABILITIES for word in ("--cap-add", f"CAP_{name}"))]
        words += ["--proc", "/proc", "--dev", "/dev", "--dir", "/tmp", "--dir", "/root", *layout]
        words += ["--dir", folder := self.spec.get("workingDir") or "/", "--chdir", folder, "--block-fd", str(held)]
        terminal = self.spec.get("tty")
        words += ["--", "/usr/bin/setsid", "-c"] if terminal else ["--new-session", "--"]
        options = {"env": self._variables(terminal), "pass_fds": kept if shares_processes else kept[:2]}
        self.process = Process([*words, *command], self.spec.get("stdin"), terminal and "/dev/ptmx", **options)
        for descriptor in kept:
            os.close(descriptor)
        self.process.listeners.append(self.log.add)
        self._pumping, self._program = asyncio.create_task(self.process.pump()), command[0]
        self._said = await _read(self._reports)
        while self._said and b"\n" not in self._said:
            self._said += await _read(self._reports)
        if self._said:
            self._pid = json.loads(self._said.splitlines()[0])["child-pid"]
            with suppress(OSError):  # it has failed already
                self._pin = os.open(f"/proc/{self._pid}/ns/mnt", os.O_RDONLY)  # so that no other gets its number
                self._mounts = _link(f"/proc/self/fd/{self._pin}")
        os.close(release)
        while _link(f"/proc/{self._pid}/exe").endswith("/bwrap"):  # noqa: ASYNC110
            await asyncio.sleep(0.002)

    async def wait(self):
        """Its exit code. Raises `CannotStart` if its command never ran."""
        try:
            code = await ended(self.process.popen)
            self.kill()
            await self._pumping
            while more := await _read(self._reports):
                self._said += more
        finally:
            self.kill()
            self._mounts = None
            for descriptor in filter(None, (self._reports, self._pin)):
                os.close(descriptor)
            self.log.close()
            self.done.set()
        if b"exit-code" not in self._said:
            said, self.log.entries = b"".join(text for _, text in self.log.entries).decode(), []
            raise CannotStart(not_found(self._program) if "execvp" in said else said)
        return code

    def terminate(self):
        if self._mounts and _link(f"/proc/{self._pid}/ns/mnt") == self._mounts:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGTERM)

    def kill(self):
        """Every process of the container, as its cgroup would have them."""
        while self._mounts and (pids := [pid for pid in os.listdir("/proc") if self._holds(pid)]):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)

    def execute(self, command, stdin, terminal):
        root, folders = f"/proc/{self._pid}/root", self._env["PATH"].split(":")
        places = [Path(self.spec.get("workingDir") or "/")] if "/" in command[0] else map(Path, folders)
        if not any(os.path.lexists(f"{root}{place / command[0]}") for place in places):
            raise CannotStart(not_found(command[0]))
        words = entering(self._pid, "--mount", "--pid", "--net", "--uts", "--ipc", "--root")
        words += (f"--wd={root}{self.spec.get('workingDir') or '/'}", "--", "/usr/bin/setsid", *["-c"] * terminal)
        return Process([*words, *command], stdin, terminal and f"{root}/dev/pts/ptmx", env=self._variables(terminal))

    def _variables(self, terminal):
        return ({"TERM": "xterm"} if terminal else {}) | self._env

    def _holds(self, pid):
        return pid.isdigit() and _link(f"/proc/{pid}/ns/mnt") == self._mounts


def not_found(program):
    cause = f"stat {program}: no such file or directory" if "/" in program else "executable file not found in $PATH"
    return f'unable to start container process: exec: "{program}": {cause}: unknown'


def _link(path):
    try:
        return os.readlink(path)
    except OSError:
        return ""


async def _read(descriptor):
    await readable(descriptor)
    try:
        return os.read(descriptor, 65536)
    except OSError:  # how a terminal says that its other end has closed
        return b""
