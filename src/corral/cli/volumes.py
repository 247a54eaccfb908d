"""`corral volume`."""

import argparse
import os
import stat
import time
from collections.abc import Callable

from corral.cli import console
from corral.cli.parsing import Command
from corral.cli.phrases import local_time
from corral.cli.tables import print_json, print_table
from corral.cli.terminal import brief, connect, is_terminal, say, status_line
from corral.client import Client, NotFound, Refused
from corral.model.quantities import counted
from corral.wire.volumes import Entry, Transfer, Volume

_KINDS = {"file": "-", "folder": "d", "link": "l"}


def _writers(volume: Volume) -> list[str]:
    return volume.writers + [f"the members of queue {volume.queue}"] * bool(volume.queue)


def _list(client: Client, args: argparse.Namespace) -> None:
    if not args.files:
        volumes = client.volumes()
        if args.json:
            print_json([one.to_json() for one in volumes])
        else:
            rows = [
                [one.name, one.access, ", ".join(one.readers), ", ".join(_writers(one)), one.claim or one.path]
                for one in volumes
            ]
            print_table(["VOLUME", "ACCESS", "READERS", "WRITERS", "CLAIM" if volumes[0].claim else "PATH"], rows)
        for notice in filter(None, (one.notice for one in volumes)):
            say(f"warning: {notice}")
        return
    top = client.stat_file(place := args.files[0])
    _warn(client, place)
    top = client.stat_file(place, follow=True) if place.endswith("/") else top
    entries = list(client.list_files(place, recursive=args.recursive)) if top.kind == "folder" else [top]
    if args.json:
        print_json([one.to_json() for one in entries])
    elif entries:
        start = len(top.path) + bool(top.path) if top.kind == "folder" else 0
        print_table(["MODE", "SIZE", "MODIFIED", "FILE"], [_row(one, start) for one in entries])
    else:
        say(f"{place} is empty.")


def _warn(client: Client, place: str) -> None:
    if notice := client.volume(place.replace(":", "/").partition("/")[0]).notice:
        say(f"warning: {notice}")


def _row(entry: Entry, start: int) -> list[str]:
    name = entry.path[start:] + "/" * (entry.kind == "folder") + f" -> {entry.target}" * bool(entry.target)
    mode = _KINDS.get(entry.kind, "?") + stat.filemode(entry.mode)[1:]
    size = _size(entry.size) if entry.kind == "file" else ""
    return [mode, size, local_time(entry.modified_at), name.replace("\n", "\\n")]


def _size(count: float) -> str:
    unit = next((power for power in (4, 3, 2, 1) if count >= 1024**power), 0)
    return f"{count / 1024**unit:.1f} {' KMGT'[unit]}iB" if unit else f"{count:.0f} B"


def _create(client: Client, args: argparse.Namespace) -> None:
    path = args.path and os.path.abspath(args.path)
    volume = client.create_volume(
        args.files[0], readers=args.read, writers=args.write, path=path, size=args.size, claim=args.claim
    )
    _tell(args, volume, f"Volume {volume.name} is created. {_members(volume)} Use it with: --volume {volume.name}")


def _set(client: Client, args: argparse.Namespace) -> None:
    if not (args.read or args.write or args.remove):
        raise Refused("corral volume set needs --read, --write or --remove.")
    volume = client.change_volume(args.files[0], readers=args.read, writers=args.write, remove=args.remove)
    _tell(args, volume, f"Volume {volume.name} is changed. {_members(volume)}")


def _delete(client: Client, args: argparse.Namespace) -> None:
    if ":" in (name := args.files[0]) or "/" in name:
        raise Refused(f"corral volume delete takes a whole volume's name. For a file: corral volume rm {name}")
    volume = client.delete_volume(name, force=args.force)
    outlasting = f"the claim {volume.claim}" if volume.borrowed else volume.path
    _tell(args, volume, f"Volume {name} is deleted." + f" Its files stay in {outlasting}." * bool(outlasting))


def _members(volume: Volume) -> str:
    lists = (("Readers", volume.readers), ("Writers", _writers(volume)))
    return " ".join(f"{title}: {', '.join(members)}." for title, members in lists if members) or "It is for admins."


def _tell(args: argparse.Namespace, reply: Volume | Entry, message: str = "") -> None:
    if args.json:
        print_json(reply.to_json())
    elif message:
        say(message)


def _make_folders(client: Client, args: argparse.Namespace) -> None:
    for place in args.files:
        _tell(args, client.make_folder(place))


def _remove(client: Client, args: argparse.Namespace) -> None:
    for place in args.files:
        try:
            entry = client.stat_file(place)
        except NotFound:
            if args.force:
                continue
            raise
        if entry.path and entry.kind == "folder" and not args.recursive and any(client.list_files(place)):
            raise Refused(f"{place} is a folder that is not empty. To remove all that it holds, add -r.")
        client.remove_file(place, recursive=args.recursive)
        _tell(args, entry)


def _move(client: Client, args: argparse.Namespace) -> None:
    _tell(args, client.move_file(*args.files, overwrite=args.force))


class _Progress:
    """The rate leaves out what an earlier try had done."""

    def __init__(self) -> None:
        self._first: tuple[float, int] | None = None
        self._drawn = 0.0

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        began, before = self._first = self._first or (now, done)
        if now - self._drawn >= 0.1 and total:
            self._drawn, rate = now, (done - before) / max(now - began, 1e-3)
            pace = f", {_size(rate)}/s, {brief((total - done) / rate)} left" if rate > 0 else ""
            status_line.draw(f"{min(done / total, 1):4.0%}  {_size(done)} of {_size(total)}{pace}")


def _check_copy(client: Client, is_put: bool, sources: list[str], target: str) -> None:
    volume, colon, _ = target.partition(":")
    if not is_put and colon and volume.partition("@")[0] in [one.name for one in client.volumes()]:
        raise Refused(f"{target} is in a volume, and get copies to this machine. For a local name, write ./{target}")
    seen: dict[str, str] = {}
    for source in sources:
        name = os.path.basename((source if is_put else source.replace(":", "/", 1)).rstrip("/"))
        if name not in (".", "..") and (other := seen.setdefault(name, source)) != source:
            raise Refused(f"{other} and {source} would have the same name in {target}. Copy them one by one.")


def _copy(client: Client, args: argparse.Namespace) -> None:
    *sources, target = args.files if len(args.files) > 1 else [*args.files, "."]
    if "-" in args.files or "" in args.files:
        raise Refused(f"corral volume {args.action} needs names of files. One that is called - is ./-")
    _check_copy(client, args.action == "put", sources, target)
    if len(sources) > 1 and not target.endswith(("/", ":")):
        target += "/"
    copy: Callable[..., Transfer] = client.put_files if args.action == "put" else client.get_files
    shown = is_terminal(2) and not args.quiet
    for source in sources:
        began = time.monotonic()
        try:
            done = copy(source, target, force=args.force, on_progress=_Progress() if shown else None)
        finally:
            status_line.clear()
        if args.action == "get":
            _warn(client, source)
        for warning in done.warnings:
            say(f"warning: {warning}")
        if args.json:
            print_json(done.to_json())
        elif shown:
            same = f" {counted(done.unchanged, 'file')} had not changed." * bool(done.unchanged)
            amount = f"{counted(done.files, 'file')}, {_size(done.size)},"
            say(f"Copied {amount} to {done.target} in {time.monotonic() - began:.1f} s.{same}")


_MANY = 10**9
_ACTIONS = {  # -> what does it, the least and most arguments, how they are written, and its flags
    "ls": (_list, 0, 1, "[NAME:PATH]", "recursive"),
    "put": (_copy, 2, _MANY, "FILE... NAME:PATH", "recursive force quiet"),
    "get": (_copy, 1, _MANY, "NAME:PATH... [FILE]", "recursive force quiet"),
    "mkdir": (_make_folders, 1, _MANY, "NAME:PATH...", "parents"),
    "mv": (_move, 2, 2, "NAME:PATH NAME:PATH", "force"),
    "rm": (_remove, 1, _MANY, "NAME:PATH...", "recursive force"),
    "create": (_create, 1, 1, "NAME", "read write path size claim"),
    "set": (_set, 1, 1, "NAME", "read write remove"),
    "delete": (_delete, 1, 1, "NAME", "force"),
}


def _volume(args: argparse.Namespace) -> int:
    action = {"list": "ls", "add": "create"}.get(args.action, args.action)
    act, least, most, form, own = _ACTIONS[action]
    if not least <= len(args.files) <= most:
        raise Refused(f"Write it like: corral volume {action} {form}")
    flags = {flag for *_, some in _ACTIONS.values() for flag in some.split()}
    if stray := [flag for flag in sorted(flags - set(own.split())) if getattr(args, flag)]:
        raise Refused(f"--{stray[0]} does not go with corral volume {action}. See: corral volume --help")
    try:
        with console.ending_in_order():
            act(connect(), args)
    except console.Signalled as signalled:
        return signalled.code
    return 0


def _declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=[*_ACTIONS, "list", "add"],
        default="ls",
        metavar="ACTION",
        help="ls, put, get, mkdir, mv and rm for files; ls alone lists the volumes; create, set and delete for admins",
    )
    parser.add_argument(
        "files", metavar="PATH", nargs="*", help="NAME:dir/file in a volume, or a local one. Yours is called personal"
    )
    members = {
        "--read": "who may read, like ada,group:vision",
        "--write": "who may also write",
        "--remove": "who is a member no longer",
    }
    for flag, text in members.items():
        parser.add_argument(flag, metavar="MEMBERS", action="extend", type=_split, default=[], help=text)
    parser.add_argument("--path", metavar="FOLDER", help="create: use this existing folder of the server's machine")
    parser.add_argument("--size", help="create, on Kubernetes: the size of its claim, like 500Gi")
    parser.add_argument("--claim", help="create, on Kubernetes: use this existing PersistentVolumeClaim")
    parser.add_argument("-r", "-R", "--recursive", action="store_true", help="ls and rm: with all that a folder holds")
    parser.add_argument(
        "-f",
        "--force",
        action="store_true",
        help="put and get: also unchanged files; mv: replace the target; rm: pass over what is missing; "
        "delete: with the volume's files",
    )
    parser.add_argument("-p", "--parents", action="store_true", help=argparse.SUPPRESS)  # mkdir always makes them
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    parser.add_argument("--json", action="store_true", help="print JSON")


def _split(members: str) -> list[str]:
    return members.split(",")


VOLUME = Command(
    _volume,
    _declare,
    """
    corral volume put ./images personal:sets/
    corral volume ls personal:sets/images
    corral volume get imagenet:labels.csv .
    corral volume create imagenet --read group:vision --write ada
    """,
)
