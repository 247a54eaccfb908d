"""A task in a container. The container holds only a keeper; the command and each visit are started into it."""

from __future__ import annotations

import binascii
import json
import os
import signal
import time
from contextlib import suppress

from corral.backends.local.runtime import cgroups, engines, shelves
from corral.backends.local.runtime.engine_calls import EngineCalls, last_words
from corral.backends.local.runtime.images import Images
from corral.backends.local.runtime.leftovers import CONTAINER_FILES
from corral.backends.local.runtime.spawn import NotStarted, spawn
from corral.backends.local.runtime.task_files import write_new

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from corral.backends.local.runtime import messages

_SIZE_COST = 0.02  # the part of its time that the watch may spend asking the engine for the container's size


class Container:
    def __init__(
        self,
        gang: messages.Gang,
        task: messages.Task,
        container: messages.Container,
        wait_for: Callable[[int], None],
        say: Callable[[bytes], None],
    ) -> None:
        self._gang, self._task, self._container = gang, task, container
        self._calls = EngineCalls(task["claim"], wait_for, say)
        self._engine, self._files = container["engine"]["path"], task["scratch"] + CONTAINER_FILES
        self._notes = self._files  # of how to remove what is left. Each init container has the rest to itself
        if task.get("init_name"):
            self._files += f"/init-{binascii.hexlify(os.urandom(6)).decode()}"
        self._command: list[str] = []
        self._keeper: int | None = None
        self._clients: dict[int, int] = {}  # the engine's processes -> the number under which each program left its pid
        self._pipes: dict[int, int] = {}
        self._executed = self._runner = 0
        self._first_process: str | None = None
        self._size, self._size_due = 0, 0.0
        self.cgroup: str | None = None
        self._seen = False
        self.first_pid = 0  # if it is seen

    def prepare(self) -> None:
        os.makedirs(f"{self._files}/shared")
        for path in (f"{self._files}/shared", self._task["scratch"]):
            os.chmod(path, 0o777)  # the image may have any user. The folder above is private
        for stream in (1, 2):  # now, since the image's programs could later put a link in a pipe's place
            os.mkfifo(path := f"{self._files}/shared/stream{stream}")
            os.chmod(path, 0o666)
            self._pipes[stream] = os.open(path, os.O_PATH)
        self._note("remove", json.dumps([self._engine, "rm", "--force", engines.name_of(self._task)]))
        if (script := self._task["script"]) is not None:
            self._write("shared/script", script + "\n", 0o644)
        images = Images(self._container, self._calls, self._files)
        image = images.fetch()
        self._note("sweep", json.dumps(engines.sweep(self._task, self._container, image)))
        self._command, flags = images.completed(image, list(self._task["command"]))
        self._create(image, flags)
        found = self._calls.output([self._engine, "inspect", "--format={{.State.Pid}}", engines.name_of(self._task)])
        if (pid := found.partition("\n")[0]).isdigit():
            self._first_process = f"/proc/{pid}"
            self._seen = _runs(self._first_process)  # not where /proc hides other accounts
            self.first_pid = int(pid) if self._seen else 0
            self.cgroup = cgroups.of(self._first_process) if "memory" in self._container["engine"]["limits"] else None

    def pipe(self, stream: int) -> tuple[int, int]:
        """A named one. The engine's own would close with the command, on a child that is still saving a checkpoint."""
        path = f"/proc/self/fd/{self._pipes[stream]}"
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK), os.open(path, os.O_WRONLY)

    def start(self, files: dict[int, int]) -> int:
        command = self._command if self._task["script"] is None else engines.script_command()
        if (window := None if self._task["init_name"] else self._gang["window"]) is None:
            command = engines.into_named_pipes(command)
        return self._execute(command, {}, window, files)

    def visit(self, visit: messages.Visit, files: dict[int, int]) -> int:
        command = visit["command"] or engines.in_shell(*([] if visit["line"] is None else ["-c", visit["line"]]))
        return self._execute(command, visit["env"], visit["window"], files)

    def hang_up(self, pid: int) -> None:
        if (number := self._clients.pop(pid, None)) is None:
            return
        with suppress(OSError):
            self._write(f"shared/{number}.gone", "")
        self._order(f"read -r pid <{engines.SHARED}/{number} && kill -HUP -$pid && kill -CONT -$pid")
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)

    def reaped(self, pid: int) -> bool:
        """Whether that was the container's own end."""
        if number := self._clients.pop(pid, None):
            with suppress(OSError):
                os.unlink(f"{self._files}/shared/{number}")
        return pid == self._runner

    def signal(self, *numbers: signal.Signals) -> bool:
        self._order("; ".join(f"kill -{number.name[3:]} -1" for number in numbers))
        return True

    def freeze(self) -> None:
        self._order("kill -STOP -1")

    def let_go(self, if_empty: bool = False) -> None:
        if if_empty:
            self._order("kill -0 -1 || break")
        elif self._keeper is not None:
            os.close(self._keeper)
            self._keeper = None

    def open_up(self) -> None:
        """A visit sees what the command saw."""

    def is_gone(self) -> bool:
        return self._seen and not _runs(self._first_process)

    def processes(self) -> list[str]:
        """Through the container's own /proc, where the engine's account lets us in."""
        with suppress(OSError):
            proc = f"{self._first_process}/root/proc"
            return [f"{proc}/{name}" for name in os.listdir(proc) if name.isdigit()]
        return []

    def added_bytes(self) -> int:
        """Called by the watch's thread."""
        if (began := time.monotonic()) >= self._size_due:
            output = self._calls.start(
                [self._engine, "inspect", "--size", "--format={{.SizeRw}}", engines.name_of(self._task)]
            )
            with open(output[1], "rb") as file:
                self._size = next((int(line) for line in file if line.strip().isdigit()), self._size)
            self._size_due = time.monotonic() + min(60, (time.monotonic() - began) / _SIZE_COST)
        return self._size

    def _create(self, image: str, flags: list[str]) -> None:
        task = self._task
        env = {"PYTHONUNBUFFERED": "1"} | self._gang["env"] | {"CORRAL_SCRATCH": engines.SCRATCH}
        env |= ({"TMPDIR": engines.SCRATCH} if task["disk"] else {}) | task["env"]
        # Values may be secret, so none is an argument. The engine's file takes short lines of text only.
        odd = {name: value for name, value in env.items() if not (name + value).isprintable() or len(value) > 15000}
        if self._container["of_pod"] and (strange := [name for name in env if not name.isidentifier()]):
            words = " ".join(engines.in_quotes(f"{name}={env.pop(name)}") for name in strange)
            self._write("shared/strange", f'exec env -- {words} "$@"\n', 0o644)  # a shell would drop such names
            self._command = ["/bin/sh", f"{engines.SHARED}/strange", *self._command]
            odd = {name: value for name, value in odd.items() if name in env}
        self._write("env", "".join(f"{name}={value}\n" for name, value in env.items() if name not in odd))
        if bad := [name for name in odd if not name.isidentifier()]:
            raise NotStarted(f"the variable {bad[0]} needs a plain name, or a value of one short line")
        if odd:
            lines = (f"export {name}={engines.in_quotes(value)}\n" for name, value in odd.items())
            self._write("shared/variables", "".join(lines), 0o644)
        flags = flags + [engines.mount(*one) for one in shelves.mounts(task)]
        command = engines.run(task, self._container, image, f"{self._files}/shared", f"{self._files}/env", flags)
        theirs, self._keeper = os.pipe()
        os.set_blocking(self._keeper, False)
        try:
            self._runner, output = self._calls.start(command, stdin=theirs)
            said = self._calls.read(self._runner, output, until=b"ready\n")
        finally:
            os.close(theirs)
            os.unlink(f"{self._files}/env")
        if not said.endswith("ready\n"):
            lacks_shell = "/bin/sh" in said and ("no such file" in said.lower() or "not found" in said)
            reason = "its image has no /bin/sh, which Corral needs" if lacks_shell else last_words(said)
            if "invalid argument" in reason.lower():
                reason += _lacking_ids(self._container)
            raise NotStarted(f"its container could not be made: {reason}")

    def _execute(
        self, command: list[str], env: dict[str, str], window: tuple[int, int] | None, files: dict[int, int]
    ) -> int:
        number = self._executed = self._executed + 1
        words = engines.execute(self._task, self._container, number, command, env, window, self._gang["umask"])
        try:
            pid = spawn(words, dict(os.environ), files, window is not None)
        except (OSError, ValueError) as error:
            raise NotStarted(f"{self._engine} could not be run ({error})") from None
        self._clients[pid] = number
        return pid

    def _order(self, line: str) -> None:
        if self._keeper is not None:
            with suppress(OSError):
                os.write(self._keeper, line.encode() + b"\n")

    def _note(self, name: str, text: str) -> None:
        self._write(f"{name}.new", text)
        os.replace(f"{self._files}/{name}.new", f"{self._notes}/{name}")

    def _write(self, name: str, text: str, mode: int = 0o600) -> None:
        write_new(f"{self._files}/{name}", text, mode)


def _lacking_ids(container: messages.Container) -> str:
    asked = [("runAsUser", container.get("user"), "subuid"), ("runAsGroup", container.get("group"), "subgid")]
    return "".join(
        f". {key} {number} needs subordinate ids for the account (/etc/{file})" for key, number, file in asked if number
    )


def _runs(process: str | None) -> bool:
    """A process loses its command line as soon as it begins to end."""
    with suppress(OSError), open(f"{process}/cmdline", "rb") as file:
        return bool(file.read(1))
    return False
