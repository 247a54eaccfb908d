"""What becomes of a job on a site that runs it in pods, far from the machine of its submit."""

import os
import posixpath
import pwd
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from corral.config.settings import Settings
from corral.documents.problems import Problem
from corral.formats.kubernetes.reach import is_moot_in_a_cluster
from corral.model import pod_reach, site_rules
from corral.model.errors import Forbidden, Refusal, quoted
from corral.model.job import Job, Task
from corral.model.spec import SSH_PORT, JobSpec, Role, Ssh
from corral.service.callers import Caller

INPUT = "CORRAL_SCRIPT_INPUT"  # names the file that the command reads
MOST_INPUT = 2**20
_READING_TIME = 5.0
_OWN_FILE = re.compile(r"(?<![\w/.:$}@-])(?:\.\.?/[\w./-]*\w|\w[\w./-]*\.(?:py|sh|ipynb|jl|R|ya?ml|toml)\b)")
_FETCHES = re.compile(r"\b(git clone|wget|curl)\b|\bcd +[/$\"]")


@dataclass(frozen=True, slots=True)
class InPods:
    pod_life: float | None = None

    @classmethod
    def of(cls, settings: Settings) -> "InPods | None":
        """None on the local backend."""
        return cls(site_rules.POD_LIFE if settings.preset == "nautilus" else None) if settings.kubernetes else None

    def settle(self, caller: Caller, spec: JobSpec) -> tuple[JobSpec, list[str]]:
        warnings = [*_left_behind(spec)][:1]
        for pod in (role.pod for role in spec.roles if role.pod and not caller.admin):
            if fields := pod_reach.for_admins(pod):
                raise Forbidden(
                    f"The pod reaches what the cluster shares, through {', '.join(fields)}, and that needs an "
                    "admin's consent. Take it out, or ask an admin to submit the job."
                )
            warnings += (f"{name} has no effect: only an admin's pod keeps it." for name in pod_reach.left_out(pod))
        if caller.account is None:
            lack = f"User {caller.name} has no Unix account on the server"
            if path := next((role.input for role in spec.roles if role.input), None):
                raise Forbidden(f"{lack}, so their job cannot read {quoted(path)} there. Send it with --upload.")
            if any(role.output or role.errors for role in spec.roles):
                warnings.append(f"{lack}, so the output goes to no file there. Read it with: corral logs")
            spec = replace(spec, roles=tuple(replace(role, output=None, errors=None) for role in spec.roles))
        return replace(spec, roles=tuple(_in_pod(spec, role) for role in spec.roles)), warnings


def of_concern(warnings: Sequence[Problem], settings: Settings) -> list[Problem]:
    """Those of a file's warnings that hold on this site."""
    return [one for one in warnings if not (settings.kubernetes and is_moot_in_a_cluster(one.message))]


def host_of(job: Job, task: Task) -> str:
    """The name by which its peers reach it."""
    return task.placement.address if job.spec.task_count > 1 else "localhost"


def on_its_hosts(job: Job) -> Job:
    """For the host lists of other systems, since a node's name leads to no pod."""
    tasks = (replace(task, placement=replace(task.placement, node=host_of(job, task))) for task in job.tasks)
    return replace(job, tasks=tuple(tasks))


def with_input(role: Role, folder: str, account: str | None) -> tuple[Role, dict[str, str]]:
    """The role reads a copy of its input file. A `Refusal` completes the sentence "It could not start"."""
    if not role.input:
        return role, {}
    files = {INPUT: _read(posixpath.join(folder, role.input), account)}
    if role.script is not None:
        return replace(role, script=f'exec <"${INPUT}"; {role.script}', input=None), files
    return replace(role, command=("/bin/sh", "-c", f'exec "$@" <"${INPUT}"', "sh", *role.command), input=None), files


def _in_pod(spec: JobSpec, role: Role) -> Role:
    if spec.lead_only and spec.task_count > 1 and not role.ssh:  # for blaunch
        role = replace(role, ssh=Ssh(quiet=True), ports={SSH_PORT: 1, **role.ports})
    return replace(role, mount_folder=False)


def _left_behind(spec: JobSpec) -> Iterator[str]:
    """Only where a job names what may be a file of the submit's folder."""
    for role in spec.roles if not spec.code else ():
        text = " ".join((role.script or "", role.before or "", *role.command))
        text = re.sub(r"(?m)^\s*#.*", "", text)
        named = role.workdir or ((found := _OWN_FILE.search(text)) and found[0])
        if named and role.mount_folder and not named.startswith("/") and not _FETCHES.search(text):
            yield (
                f"The job runs in a pod, without your folder and your variables, so {quoted(named)} must be in its "
                "image. To send the folder along, add: --upload ."
            )


def _read(path: str, account: str | None) -> str:
    """Through a process, which can have the owner's rights and can be given up on."""
    fault = f"its input file {quoted(path)} cannot be read"
    try:
        done = subprocess.run(
            ["head", "-c", str(MOST_INPUT + 1), "--", path],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={"PATH": os.defpath, "LC_ALL": "C"},
            timeout=_READING_TIME,
            check=False,
            **_rights_of(account),
        )
    except (KeyError, PermissionError):
        raise Refusal(f"{fault} (the server cannot act as its owner's Unix account)") from None
    except subprocess.TimeoutExpired:
        raise Refusal(f"{fault} (it does not end)") from None
    if done.returncode:
        raise Refusal(f"{fault} ({done.stderr.decode(errors='replace').strip().rpartition(': ')[2]})")
    if len(done.stdout) > MOST_INPUT:
        raise Refusal(f"its input file {quoted(path)} has over 1Mi, the most that a pod can be given. Use --upload")
    return os.fsdecode(done.stdout)


def _rights_of(account: str | None) -> dict[str, Any]:
    entry = pwd.getpwnam(account or "")
    if entry.pw_uid == os.geteuid():
        return {}
    return {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": os.getgrouplist(entry.pw_name, entry.pw_gid)}
