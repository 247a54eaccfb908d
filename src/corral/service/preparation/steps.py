"""The files that prepare a task: folders, copies, an SSH server and TensorBoard.

`command -p` finds the system's programs, whatever the job has made of PATH.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from corral import formats
from corral.model.job import Job, Task
from corral.model.spec import TENSORBOARD_PORT, Role
from corral.service.preparation import blaunch, ssh

STEPS = "CORRAL_SCRIPT_STEPS"  # names the file that the command's own shell reads first


class Preparation:
    """For the tasks of one launch."""

    def __init__(self, job: Job, owners_keys: Sequence[str], reveal: Callable[[str], str]) -> None:
        self._job, self._reveal = job, reveal
        self._ssh = ssh.Circle(job, owners_keys, reveal)

    def files(self, task: Task, lsf_host: str | None = None) -> dict[str, str]:
        """None at all for a task that needs no preparing. With `lsf_host`, its own name, it gets a `blaunch`."""
        job, role = self._job, self._job.spec.role(task.key.role)
        lines = [*_folders(role), *_copies(role, job.spec.code is not None), *formats.task_exports(job)]
        files = self._ssh.files(task)
        lines += [blaunch.STEP] if lsf_host else ()
        lines += ssh.STEPS if files else ()
        files |= blaunch.files(lsf_host) if lsf_host else {}
        if role.tensorboard and task.key.index == 0:
            lines.append(self._tensorboard(role, task))
        return files | {STEPS: "\n".join(lines) + "\n"} if lines else {}

    def _tensorboard(self, role: Role, task: Task) -> str:
        """Its output is shown only if it ends. The outer brackets keep a `wait` of the command from waiting for it."""
        job, runs = self._job, {name: self._reveal(folder) for name, folder in role.tensorboard.items()}
        option = "--logdir"
        if len(runs) == 1:
            folders = _expanding(*runs.values())
        else:  # since version 2, several runs have an option of their own
            knows = "tensorboard --help 2>&1 | command -p grep -q logdir_spec"
            option = f'"$({knows} && echo --logdir_spec || echo --logdir)"'
            folders = ",".join(f"{shlex.quote(name)}:{_expanding(folder)}" for name, folder in runs.items())
        way_in = f"corral forward {job.id.in_shell} {TENSORBOARD_PORT}"
        way_in += f" --task {task.key.label}" * (job.spec.task_count > 1)
        place = "its image" if role.image else "the job's PATH"
        return f"""if command -v tensorboard >/dev/null; then
  echo {shlex.quote(f"corral: TensorBoard is starting. To reach it: {way_in}")} >&2
  ( (set +eu; log=$CORRAL_SCRATCH/.tensorboard.log
    CUDA_VISIBLE_DEVICES= tensorboard {option}={folders} --host=127.0.0.1 \\
      --port={task.placement.ports[TENSORBOARD_PORT][0]} >"$log" 2>&1
    echo "corral: TensorBoard has ended: $(command -p tail -n 1 "$log")" >&2) </dev/null >/dev/null & )
else
  echo "corral: TensorBoard is not started, since {place} lacks it. Install it with: pip install tensorboard" >&2
fi"""


def _folders(role: Role) -> Iterator[str]:
    for folder in role.folders:
        yield f"command -p mkdir -p -- {shlex.quote(folder)} || :"


def _copies(role: Role, has_own_folder: bool) -> Iterator[str]:
    """Never into the folder of the submit, which is the user's own and is shared by the tasks."""
    if not role.copies:
        return
    move = 'command -p mkdir "$CORRAL_SCRATCH/work" && cd "$CORRAL_SCRATCH/work" || exit 1'
    if has_own_folder or (role.image and not role.mount_folder):
        move = f"[ -w . ] || {{ {move}; }}"
    yield move
    for name, source in role.copies.items():
        there, here = shlex.quote(source), shlex.quote(f"./{name}")
        yield f"[ -e {there} ] {_or_fail(f'the code of the job is to be at {source}, and nothing is there')}"
        whole = f"command -p mkdir -p {here} && command -p cp -R {there}/. {here}"
        copy = f"if [ -d {there} ]; then {whole}; else command -p cp {there} {here}; fi"
        yield f"{copy} {_or_fail(f'the code at {source} could not be copied')}"


def _or_fail(complaint: str) -> str:
    return f"|| {{ printf 'corral: %s\\n' {shlex.quote(complaint)} >&2; exit 1; }}"


def _expanding(path: str) -> str:
    """One word of shell, in which only variables mean anything."""
    pieces = re.split(r"(\$\w+|\$\{\w+\})", re.sub(r"^~(?=/|$)", "$HOME", path), flags=re.ASCII)
    return "".join(f'"{piece}"' if position % 2 else shlex.quote(piece) for position, piece in enumerate(pieces))
