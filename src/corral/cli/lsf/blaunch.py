"""`blaunch`: from its arguments to what runs on which of the job's hosts."""

import os
import re
import shlex
import shutil

from corral.cli.lsf import peers
from corral.client import Refused

# These describe the caller's task, and the target has its own.
_OWN = re.compile(r"(CUDA|NVIDIA)_VISIBLE_DEVICES|CORRAL_(CLAIM|ROLE|INDEX|NODE|SCRATCH|PORT.*)")
_RANKS = ("RANK", "PET_NODE_RANK")
_SHELL_WORDS = (".", "cd", "eval", "exec", "exit", "export", "for", "if", "set", "source", "ulimit", "umask", "while")
_SSH_FLAGS, _SSH_VALUED = "46AaCKkqTtXxY", "ilop"  # launchers pass these, and LSF ignores them
# Open MPI names its shared memory after the machine, so two nodes on one machine would write into each other's.
_OPEN_MPI_FOLDERS = 'OMPI_MCA_btl_vader_backing_directory="$CORRAL_SCRATCH" OMPI_MCA_orte_tmpdir_base="$CORRAL_SCRATCH"'


def blaunch(words: list[str]) -> int:
    """blaunch [-n] [-u HOST_FILE | -z "HOST..." | HOST] [-use-login-shell | -no-shell] COMMAND [ARGUMENT]...

    Inside a job, it runs the command once for each host named, or else once for each of the job's slots.
    """
    slots = _slots()
    options, hosts, command = _parse(words, slots)
    own = dict.fromkeys(("localhost", os.uname().nodename), os.environ.get("CORRAL_NODE", slots[0]))
    hosts = [host if host in slots else own.get(host, host) for host in hosts]
    if stranger := next((host for host in hosts if host not in slots), None):
        raise Refused(f"blaunch: {stranger} is not a host of this job, which has: {' '.join(dict.fromkeys(slots))}")
    try:
        folder = os.getcwd()
    except FileNotFoundError:
        raise Refused("blaunch: the present folder has been removed.") from None
    program, env = _program(command, options), _environment()
    launches = [
        peers.Launch(host, program, env | {"LSF_PM_TASKID": str(number)}, folder, number == 1 and "-n" not in options)
        for number, host in enumerate(hosts, 1)
    ]
    return next(filter(None, peers.run(launches)), 0)


def _slots() -> list[str]:
    """A host for each."""
    pairs = os.environ.get("LSB_MCPU_HOSTS", "").split()
    if "CORRAL_JOB_ID" not in os.environ or not pairs or len(pairs) % 2 or not all(map(str.isdecimal, pairs[1::2])):
        raise Refused("blaunch works only inside a job that bsub has started.")
    return [host for host, count in zip(pairs[::2], pairs[1::2], strict=True) for _ in range(int(count))]


def _parse(words: list[str], slots: list[str]) -> tuple[set[str], list[str], list[str]]:
    """The flags, the hosts and the command. As with rsh, options may also follow the host."""
    options, rest = set[str](), list(words)
    hosts: list[str] | None = None
    while rest and (rest[0].startswith("-") or (hosts is None and len(rest) > 1 and _is_host(rest[0], slots))):
        word = rest.pop(0)
        if not word.startswith("-"):
            hosts = [word]
        elif word == "--":
            break
        elif word in ("-n", "-no-shell", "-use-login-shell") or (word[1:] and set(word[1:]) <= set(_SSH_FLAGS)):
            options.add(word)
        elif word not in ("-u", "-z") and word[1:2] not in tuple(_SSH_VALUED):
            raise Refused(f"blaunch: Corral does not support the option {word}. See: blaunch -h")
        elif len(word) == 2 and not rest:
            raise Refused(f"blaunch: option requires an argument -- {word[1]}")
        elif word in ("-u", "-z"):
            if hosts is not None:
                raise Refused("blaunch takes only one of -u, -z and a host.")
            hosts = _read_hosts(rest.pop(0)) if word == "-u" else rest.pop(0).split()
            while word == "-z" and len(rest) > 1 and rest[0] in slots:  # as from $LSB_HOSTS without quotes
                hosts.append(rest.pop(0))
        elif len(word) == 2:
            rest.pop(0)
    if not rest or hosts == []:
        raise Refused(f"blaunch needs {'a host' if rest else 'a command'}. See: blaunch -h")
    return options, hosts or slots, rest


def _is_host(word: str, slots: list[str]) -> bool:
    """Or else the command. A word that is neither is refused as a host, and not run for each slot."""
    is_name = re.fullmatch(r"[\w.-]+", word) and word not in _SHELL_WORDS
    return word in slots or bool(is_name and not shutil.which(word))


def _read_hosts(path: str) -> list[str]:
    try:
        with open(path, errors="replace") as file:
            return [line.split()[0] for line in file if line.strip() and not line.lstrip().startswith("#")]
    except OSError as error:
        raise Refused(f"blaunch: {path}: {error.strerror}.") from None


def _program(command: list[str], options: set[str]) -> list[str]:
    """As with ssh, the words are joined into a line for a shell. That would tear apart the script of `sh -c`."""
    if "-no-shell" in options:
        return command
    has_script = len(command) > 2 and re.fullmatch(r"(.*/)?(ba|da|k|z)?sh -[a-z]*c", " ".join(command[:2]))
    line = shlex.join(command) if has_script and not command[2].startswith(("'", '"')) else " ".join(command)
    if re.search(r"\borted\s.*\bess_base_vpid\b", line):
        line = f"export {_OPEN_MPI_FOLDERS}; {line}"
    if "-use-login-shell" in options:
        return [os.environ.get("SHELL") or "/bin/sh", "-l", "-c", line]
    return ["/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", line]


def _environment() -> dict[str, str]:
    """The caller's, to be laid over the target's. A rank that the script has set itself is passed on."""
    index, scratch = os.environ.get("CORRAL_INDEX"), os.environ.get("CORRAL_SCRATCH") or "/proc/"
    return {
        name: value
        for name, value in os.environ.items()
        if name
        and not _OWN.fullmatch(name)
        and not (name in _RANKS and value == index)
        and not (name == "TMPDIR" and value.startswith((scratch, "/proc/")))
    }
