"""The checks of `corral doctor`. They need no server, since what keeps one from starting is among them."""

import os
import pwd
import stat
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import corral
from corral.app import foresight
from corral.app.folders import checked_places
from corral.app.settings_file import SettingsFile
from corral.backends.checks import Check
from corral.backends.local.checkup import check_disks, check_machine
from corral.config import Settings
from corral.config.kubernetes import KubernetesSection
from corral.model.errors import Refusal, quoted
from corral.model.quantities import counted
from corral.wire.home import Home, is_machine_wide, system_folder, system_home

_ROOTS_ALONE = "That is for root's jobs. Other accounts can run corral doctor to check their own engine."


def checks(home: Home) -> Iterator[Check]:
    if is_machine_wide():
        yield _machine_wide_server()
        home = system_home() if os.geteuid() == 0 else home
    try:
        checked_places(home, settings := SettingsFile(Path(home.settings)).settings)
    except Refusal as refusal:
        settings = Settings(container_engine="none")
        yield Check("configuration", "failed", str(refusal), "No server starts until this is mended.")
        skipped = {"containers"}  # which engine is meant cannot be told
    else:
        where = home.settings if Path(home.settings).exists() else f"There is no {home.settings}, so the defaults hold"
        yield Check("configuration", "ok", f"{where}: {counted(len(settings.queues), 'queue')}.")
        if not os.path.exists(home.path) or os.stat(home.path).st_uid == os.geteuid():
            yield from _start(home, settings)
            yield _database(home, settings)  # a look at SQLite makes files, which only their account could open
        skipped = set()
    named = {name: getattr(settings, name) for name in ("logs", "uploads", "storage", "scratch")}
    folders = {"disk": Path(home.path)} | {f"{name} disk": Path(path) for name, path in named.items() if path}
    if settings.kubernetes:
        folders.pop("scratch disk", None)  # pods have their own
        yield from _cluster(settings.kubernetes, home)
        yield from check_disks(folders)
        return
    if for_all := is_machine_wide() and os.geteuid() == 0:
        yield from _passages(home, settings)
    if settings.guest_account and os.geteuid() == 0:
        yield _guests(settings.guest_account)
    for check in check_machine(settings, folders, f"/proc/{foresight.server_pid(home) or 'self'}"):
        if check.name not in skipped:
            is_roots = for_all and check.name == "containers" and settings.container_engine != "none"
            yield replace(check, advice=f"{check.advice} {_ROOTS_ALONE}".strip()) if is_roots else check


def _start(home: Home, settings: Settings) -> Iterator[Check]:
    try:
        foresight.require_start(home, settings)
    except Refusal as refusal:
        yield Check("start", "failed", str(refusal), "No server starts until this is mended.")


def _database(home: Home, settings: Settings) -> Check:
    from corral.app import whereabouts

    try:
        standing = whereabouts.examine(home, settings)
        name = whereabouts.shown(whereabouts.place_of(home, settings.database))
    except Refusal as refusal:
        return Check("database", "failed", str(refusal))
    return Check("database", "ok", f"{name} {'holds a site' if standing else 'holds no site yet'}.")


def _cluster(settings: KubernetesSection, home: Home) -> list[Check]:
    try:
        from corral.backends.kubernetes.checkup import check_cluster
    except ModuleNotFoundError as error:
        advice = 'Install Corral with its extra, as in: pip install ".[kubernetes]"'
        return [Check("cluster", "failed", f"The package {error.name} is missing.", advice)]
    return check_cluster(settings, home.path)


def _machine_wide_server() -> Check:
    scope = "" if os.geteuid() == 0 else "The rest is about your own account. For the server: sudo corral doctor"
    if system_folder().answers():
        return Check("server", "ok", f"The machine-wide server answers at {system_folder().socket}.", scope)
    return Check("server", "failed", "The machine-wide server is not running.", "Start it: sudo corral server start")


def _passages(home: Home, settings: Settings) -> Iterator[Check]:
    needed = (home.path, settings.scratch, settings.storage, corral.__file__, os.path.realpath(sys.executable))
    above = {folder for path in filter(None, needed) for folder in Path(path).parents if folder.exists()}
    for folder in sorted(above - {Path(home.path)}):
        if not folder.stat().st_mode & stat.S_IXOTH:
            message = f"Other accounts cannot pass {folder}, and their jobs need what is below it."
            yield Check("accounts", "warning", message, "Move Corral's part out of it, or give it o+x.")


def _guests(name: str) -> Check:
    try:
        fault = "" if pwd.getpwnam(name).pw_uid else f"guest_account {quoted(name)} has root's rights."
    except KeyError:
        fault = f"This machine has no Unix account {quoted(name)}, which is the guest_account."
    if fault:
        return Check("guests", "failed", fault, "Guests' jobs are refused. Make an unprivileged account for them.")
    return Check("guests", "ok", f"Their containers run as {name}.")
