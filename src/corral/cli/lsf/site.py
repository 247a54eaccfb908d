"""What clients ask to learn about a site: `lsid`, `lsclusters`, `bparams`, and `showconf` of `badmin` and `lsadmin`."""

import time

from corral import __version__
from corral.cli.lsf import configuration
from corral.cli.lsf.configuration import CLUSTER
from corral.cli.lsf.options import no_operands, parse
from corral.cli.terminal import connect
from corral.client import Refused

# Clients choose by this version whether to use `bjobs -json`.
VERSION = f"Stand-in for IBM Spectrum LSF Standard 10.1.0.14, by Corral {__version__}"


def lsid(words: list[str]) -> int:
    """lsid"""
    no_operands("lsid", parse("lsid", words, "")[1])
    print(f"{VERSION}\n\nMy cluster name is {CLUSTER}\nMy master name is {connect().server().host}")
    return 0


def lsclusters(words: list[str]) -> int:
    """lsclusters [-w]"""
    no_operands("lsclusters", parse("lsclusters", words, "w")[1])
    server, count = (client := connect()).server(), len(client.nodes())
    print("CLUSTER_NAME   STATUS   MASTER_HOST               ADMIN    HOSTS  SERVERS")
    print(f"{CLUSTER:<14} {'ok':<8} {server.host:<18} {server.user:>12} {count:>8} {count:>8}")
    return 0


def bparams(words: list[str]) -> int:
    """bparams [-a | -l]"""
    options, operands = parse("bparams", words, "a l")
    no_operands("bparams", operands)
    found = configuration.parameters(client := connect(), client.server())
    if options:
        _print_settings("lsb.params", found)
    else:
        print(f"Default Queues:  {found['DEFAULT_QUEUE']}")
    return 0


def badmin(words: list[str]) -> int:
    """badmin showconf mbd"""
    return _show_settings("badmin", "mbd", words)


def lsadmin(words: list[str]) -> int:
    """lsadmin showconf lim"""
    return _show_settings("lsadmin", "lim", words)


def _show_settings(command: str, daemon: str, words: list[str]) -> int:
    if words[:2] != ["showconf", daemon] or any(word.startswith("-") for word in words):
        raise Refused(
            f"Corral does not support `{' '.join([command, *words])}`, only `{command} showconf {daemon}`. "
            "For the rest, see: corral node, corral queue, corral server"
        )
    server = (client := connect()).server()
    folders = dict.fromkeys(("LSB_SHAREDIR", "LSF_CONFDIR", "LSF_ENVDIR"), configuration.renew_files(client, server))
    _print_settings(daemon.upper(), folders | configuration.limits(server))
    return 0


def _print_settings(subject: str, settings: dict[str, str]) -> None:
    print(f"{subject} configuration at {time.ctime()}")
    for name, value in settings.items():
        print(f"\t{name} = {value}")
