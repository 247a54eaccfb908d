"""Starting a task's command as its owner's shell would have."""

from __future__ import annotations

import errno
import os
import resource
import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from corral.backends.local.runtime.messages import Gang, Task


_ALL_SIGNALS = [number for number in signal.valid_signals() if number not in (signal.SIGKILL, signal.SIGSTOP)]


class NotStarted(Exception):
    def __init__(self, detail: str, code: int | None = None) -> None:
        self.detail, self.code = detail, code


def spawn(gang: Gang, task: Task, stdout: int, stderr: int) -> int:
    """Returns the command's pid. It leads a process group of its own, so its `kill 0` spares the supervisor."""
    env = gang["env"] | task["env"]
    command = task["command"]
    actions = [(os.POSIX_SPAWN_DUP2, stdout, 1), (os.POSIX_SPAWN_DUP2, stderr, 2)]
    if task["script"] is not None:
        # So $0 is a bare name, and `cd "$(dirname "$0")"` stays in the job's folder. No child inherits the script.
        command = ["bash", "-e", "-o", "pipefail", "-c", 'eval "exec 9<&-; $(</dev/fd/9)"', "job"]
        actions.append((os.POSIX_SPAWN_DUP2, _nameless_file(task["claim"], task["script"]), 9))
    try:
        os.chdir(gang["folder"])
    except OSError as error:
        raise NotStarted(f'its folder "{gang["folder"]}" cannot be entered ({error.strerror})') from None
    own_umask, own_limit = os.umask(gang["umask"]), resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(max(gang["open_files"], 64), own_limit[1]), own_limit[1]))
        path = env.get("PATH", os.defpath)
        os.putenv("PATH", path if task["script"] is None else f"{path}:{os.defpath}")  # posix_spawnp searches ours
        try:
            return _spawn(command, env, actions)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            return _spawn(["/bin/sh", "-c", 'exec "$@"', "sh", *command], env, actions)  # a script without #!
    except FileNotFoundError:
        missing = "its interpreter" if "/" in command[0] and os.path.exists(command[0]) else "command"
        raise NotStarted(f'"{command[0]}": {missing} not found', 127) from None
    except OSError as error:
        code = 126 if error.errno in (errno.EACCES, errno.EISDIR, errno.ENOTDIR) else None
        raise NotStarted(f'"{command[0]}": {error.strerror}', code) from None
    except ValueError as error:
        raise NotStarted(f"its command or environment cannot be passed on ({error})") from None
    finally:
        os.umask(own_umask)
        resource.setrlimit(resource.RLIMIT_NOFILE, own_limit)
        os.chdir("/")


def _spawn(command: list[str], env: dict[str, str], actions: list[tuple[int, int, int]]) -> int:
    return os.posix_spawnp(
        command[0], command, env, file_actions=actions, setpgroup=0, setsigdef=_ALL_SIGNALS, setsigmask=()
    )


def _nameless_file(name: str, script: str) -> int:
    """A script may hold secrets, so it goes neither into the arguments, which `ps` shows, nor into a named file."""
    try:
        fd = os.open(f"{name}.script", os.O_RDWR | os.O_CREAT, 0o600)
        os.unlink(f"{name}.script")
        with open(fd, "wb", closefd=False) as file:
            file.write(os.fsencode(script) + b"\n")
    except (OSError, ValueError) as error:
        raise NotStarted(f"its script could not be written ({getattr(error, 'strerror', 'bad text')})") from None
    return fd
