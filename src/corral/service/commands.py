"""What a task really runs: its role's command, inside whatever the role wants around it."""

import re
import shlex
from dataclasses import replace

from corral.model.job import Job, JobId, Task
from corral.model.spec import OutputFile, Role
from corral.service.preparation.steps import STEPS

SCRIPT = "CORRAL_SCRIPT"  # names the file of a script that has an interpreter
_STRICT_BASH = ("bash", "-e", "-o", "pipefail")
_IDLE = ("sleep", "2147483647")
_BEFORE = '/bin/sh -c "$0" || { code=$?; echo "Error: the command before the job exited with $code" >&2; exit $code; }'
_PLACEHOLDER = re.compile("%[JI]")


def runs_command(job: Job, task: Task) -> bool:
    return not job.spec.lead_only or (task.key.role, task.key.index) == (job.spec.roles[0].name, 0)


def as_launched(
    job: Job, task: Task, role: Role, script: str | None, tools: str | None, home: str
) -> tuple[Role, dict[str, str]]:
    """The role with its final command and paths, and the files that this needs. `tools` is a folder for the PATH."""
    if role.workdir or role.input or role.output or role.errors:
        role = _with_paths(role, job.id, home)
    if not runs_command(job, task):
        return replace(role, command=_IDLE, script=None, input=None, output=None, errors=None), {}
    if not (role.interpreter or role.before or role.login_shell):
        return role if script is None else replace(role, script=script), {}
    command, files = role.command, {}
    if script is not None:
        run = f'{_without_bash(job, role)}exec "$@" "${SCRIPT}"'
        command = ("/bin/sh", "-c", run, "sh", *(role.interpreter or _STRICT_BASH))
        files = {SCRIPT: script}
    if role.before:
        command = ("/bin/sh", "-c", f'{_BEFORE}; exec "$@"', role.before, *command)
    if role.login_shell:  # its profile may set the PATH anew
        path = f'PATH="$PATH":{shlex.quote(tools)}; ' if tools else ""
        command = (role.login_shell, "-l", "-c", f'{path}exec "$@"', "sh", *command)
    return replace(role, command=command, script=None), files


def prepared(role: Role) -> Role:
    """Its own shell takes the steps, since they set variables and may change the folder."""
    if role.script is not None:
        return replace(role, script=f'. "${STEPS}"; {role.script}')  # on the same line, to keep the lines' numbers
    return replace(role, command=("/bin/sh", "-c", f'. "${STEPS}"; exec "$@"', "sh", *role.command))


def _without_bash(job: Job, role: Role) -> str:
    """Shell code that puts sh in the place of a bash which the user did not ask for, if the image has none."""
    if not role.image:
        return ""
    if not role.interpreter:
        instead = "set -- /bin/sh -e"
    elif role.interpreter[:2] == ("bash", "--posix"):
        instead = 'shift 2; set -- /bin/sh "$@"'
    elif role.interpreter == ("bash",) and "lsf" in job.spec.variables:
        instead = "set -- /bin/sh"
    else:
        return ""
    return f"command -v bash >/dev/null || {{ {instead}; }}; "


def _with_paths(role: Role, job: JobId, home: str) -> Role:
    def at_home(text: str) -> str:
        return home + text[1:] if text.partition("/")[0] == "~" else text

    def path(text: str) -> str:
        return _PLACEHOLDER.sub(lambda mark: str(job.number if mark[0] == "%J" else job.element or 0), at_home(text))

    def file(one: OutputFile | None) -> OutputFile | None:
        return replace(one, path=path(one.path)) if one else None

    role = replace(role, workdir=at_home(role.workdir)) if role.workdir else role
    return replace(role, input=role.input and path(role.input), output=file(role.output), errors=file(role.errors))
