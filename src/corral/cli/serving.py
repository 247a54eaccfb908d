"""`corral server` and `corral serve`."""

import argparse
import os

from corral.cli import system_server
from corral.cli.parsing import Command
from corral.cli.tables import print_facts, print_json
from corral.cli.terminal import say
from corral.client import Client, Refused, Standby, Unreachable, personal
from corral.wire.home import INSIDE_JOB, SYSTEM_HOME, Home, is_machine_wide, local_home, system_folder

NOT_RUNNING = 1


def _server(args: argparse.Namespace) -> int:
    _check_options(args)
    home = local_home()
    machine_wide = is_machine_wide() or personal.ran_machine_wide(home)
    if args.action not in ("status", "token") and os.environ.get("CORRAL_URL"):
        raise Refused(f"corral server {args.action} is for the server of this machine, and CORRAL_URL selects another.")
    if machine_wide and args.action != "status" and not (args.action == "start" and system_folder().answers()):
        system_server.require_root(args.action)
    if args.action in ("start", "restart") and os.environ.get(INSIDE_JOB) == home.path:
        raise Refused("A job cannot start its own server: the server would end with the job.")
    if args.action in ("backup", "restore"):
        from corral.cli import backups

        return backups.act(args, home, machine_wide)
    if args.action == "token":
        Client(home=home.path).server()
        with open(home.token) as token:
            print(token.read().strip())
        return 0
    if args.action == "restart":
        _check_settings(home, machine_wide and system_server.has_unit())
    if args.action in ("stop", "restart"):
        stopped = system_server.stop(home) if machine_wide else personal.stop(home)
        say("The server has stopped. Jobs that run go on." if stopped else "No server was running.")
    if args.action in ("start", "restart") and not machine_wide:
        personal.start(home)
    elif args.action in ("start", "restart") and not system_folder().answers():
        system_server.start(home)
    if args.action == "stop" and not args.json:
        return 0
    running = _print_status(args.json, None if args.action == "status" else "local")
    return 0 if running or args.action == "stop" else NOT_RUNNING


def _check_options(args: argparse.Namespace) -> None:
    has_file = args.action in ("backup", "restore")
    if args.file is not None and not has_file:
        raise Refused(f"corral server {args.action}: {args.file!r} is one argument too many.")
    fits = dict.fromkeys(("force", "rewind", "latest"), args.action == "restore") | {"json": not has_file}
    if flag := next((flag for flag in fits if getattr(args, flag) and not fits[flag]), None):
        raise Refused(f"corral server {args.action} has no option --{flag}. See: corral server --help")


def _check_settings(home: Home, supervised: bool) -> None:
    """A server that works is not stopped for settings that the next one would refuse."""
    from pathlib import Path

    from corral.app import foresight
    from corral.app.folders import checked_places
    from corral.app.settings_file import SettingsFile
    from corral.app.startup import ONLY_BY_SERVE
    from corral.model.errors import Refusal

    try:
        checked_places(home, settings := SettingsFile(Path(home.settings)).settings)
        if settings.failover and not supervised:
            raise Refusal(ONLY_BY_SERVE.format(home.settings))
        foresight.require_start(home, settings)
        foresight.require_backend(home, settings, supervised)
        # A look at SQLite makes files, which only their account could open.
        if settings.database or not os.path.exists(home.database) or os.stat(home.path).st_uid == os.geteuid():
            from corral.app import whereabouts

            # A unit may have CORRAL_DATABASE or PGPASSWORD, which this command lacks. So only a new URL is tried.
            if not supervised or (settings.database and whereabouts.former_place(home, settings)):
                whereabouts.examine(home, settings)
    except Refusal as refusal:
        raise Refused(str(refusal)) from None


def _print_status(as_json: bool, cluster: str | None) -> bool:
    try:
        server = Client(cluster=cluster, autostart=False).server(takeover=False)
    except Unreachable as error:
        say(str(error))
        standing = {"standby": True} if isinstance(error, Standby) else {}
        if as_json:
            print_json({"running": False, "pid": None, "url": None, "version": None} | standing)
        return False
    for notice in server.notices:
        say(f"warning: {notice}")
    if as_json:
        print_json({"running": True} | server.to_json())
    else:
        facts = [("Pid", str(server.pid)), ("URL", server.url), ("Version", server.version), ("Home", server.home)]
        if server.standbys is not None:
            facts.append(("Standbys", ", ".join(server.standbys) or "none"))
        print_facts([("State", "running"), *facts])
    return True


def _declare_server(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        default="status",
        choices=["start", "stop", "restart", "status", "token", "backup", "restore"],
        help="jobs go on through each; status exits with 1 if none runs; token prints the TCP port's",
    )
    parser.add_argument(
        "file",
        nargs="?",
        metavar="FILE",
        help="the backup. To make one: a folder, or - for stdout; default: backups/ in the home",
    )
    parser.add_argument("--json", action="store_true", help="print the status as a JSON object")
    parser.add_argument("--force", action="store_true", help="restore although that drops or stops jobs")
    parser.add_argument("--rewind", action="store_true", help="restore the jobs too as the backup has them")
    parser.add_argument(
        "--latest", action="store_true", help="no server has run since the backup, so its waiting jobs may start"
    )


def _serve(args: argparse.Namespace) -> int:
    from corral.app.startup import serve
    from corral.model.errors import Refusal

    home = Home(os.environ.get("CORRAL_HOME") or (SYSTEM_HOME if args.system else None))

    def ready(url: str) -> None:
        say(f"Serving {home.path} at {url}{', and to every account' * args.system}. Ctrl-C stops the server.")

    try:
        serve(home, foreground=True, ready=ready, machine_wide=args.system, address=args.listen)
    except Refusal as refusal:
        raise Refused(str(refusal)) from None
    return 0


def _declare_serve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--system", action="store_true", help="as root: serve every account of the machine, from /var/lib/corral"
    )
    parser.add_argument("--listen", metavar="HOST:PORT", help="in place of corral.yaml's, as for a standby")


SERVER = Command(
    _server,
    _declare_server,
    """
    corral server status --json
    corral server restart
    corral server backup site.backup
    corral server restore site.backup""",
)
SERVE = Command(_serve, _declare_serve, "\n    CORRAL_HOME=/data/corral corral serve\n    sudo corral serve --system")
