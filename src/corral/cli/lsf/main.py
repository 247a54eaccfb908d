"""Finds the command by the name that it was called under, and ends as LSF's do."""

import os
import sys

from corral.cli.running import run
from corral.client import Refused

FAILED = 255

COMMANDS = {  # name -> its module
    "bsub": "bsub",
    "bjobs": "bjobs",
    "bpeek": "bpeek",
    "bkill": "signalling",
    "bstop": "signalling",
    "bresume": "signalling",
    "bmod": "bmod",
    "bwait": "bwait",
    "bhist": "bhist",
    "blaunch": "blaunch",
    "bqueues": "cluster",
    "bhosts": "cluster",
    "lshosts": "cluster",
    "lsid": "site",
    "lsclusters": "site",
    "bparams": "site",
    "badmin": "site",
    "lsadmin": "site",
}


def main() -> None:
    run(lambda: _dispatch(os.path.basename(sys.argv[0]), sys.argv[1:]), FAILED)


def _dispatch(name: str, words: list[str]) -> int:
    if name not in COMMANDS:
        raise Refused(f"Corral has no LSF command {name!r}. A link to one must have the same name.")
    _yield_to_real_lsf(name, words)
    module = __import__(f"corral.cli.lsf.{COMMANDS[name]}", fromlist=["_"])
    if words[:1] in (["-h"], ["-help"], ["--help"]):
        print(f"Usage: {getattr(module, name).__doc__}".rstrip(), file=sys.stderr)
        return 0
    if words[:1] == ["-V"]:
        from corral.cli.lsf.site import VERSION

        print(VERSION, file=sys.stderr)
        return 0
    code: int = getattr(module, name)(words)
    return code


def _yield_to_real_lsf(name: str, words: list[str]) -> None:
    """Installing Corral must not take a cluster's commands from its users. LSF's own profile sets LSF_BINDIR."""
    choice, folders = os.environ.get("CORRAL_LSF"), os.get_exec_path()
    if choice and choice not in ("real", "corral"):
        raise Refused(f"CORRAL_LSF is {choice!r}. Set it to real or to corral.")
    if choice == "corral" or not (choice or (os.environ.get("LSF_BINDIR") and "CORRAL_JOB_ID" not in os.environ)):
        return
    for path in (os.path.join(folder, name) for folder in filter(None, [*folders, os.environ.get("LSF_BINDIR")])):
        if os.path.isfile(path) and os.access(path, os.X_OK) and not _is_corrals(path):
            import signal

            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and a program would inherit that
                signal.signal(number, signal.SIG_DFL)
            try:
                os.execv(path, [path, *words])
            except OSError as error:
                raise Refused(f"{path}: {error.strerror}.") from None
    if choice:
        raise Refused(f"CORRAL_LSF is real, and PATH has no {name} but Corral's.")


def _is_corrals(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return __name__.encode() in file.read(4096)
    except OSError:
        return False
