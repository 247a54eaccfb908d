"""Turns placed tasks into what a backend needs to start them."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache

from corral import formats
from corral.backends.protocol import GangLaunch, TaskLaunch
from corral.model.job import Job, Task
from corral.service import environment
from corral.storage.logs import LogFiles
from corral.store.reader import Reader


class Launches:
    def __init__(self, reader: Reader, logs: LogFiles, stop_grace: float, marks: Mapping[str, str]) -> None:
        """`marks` are variables that every task gets."""
        self._origin = lru_cache(maxsize=32)(reader.origin)  # environments stay in the store until they are needed
        self._logs, self._stop_grace, self._marks = logs, stop_grace, marks

    def prepare(self, job: Job, tasks: Sequence[Task]) -> GangLaunch:
        origin, spec = self._origin(job.id.number), job.spec
        ranks = {task.key: rank for rank, task in enumerate(job.tasks)}

        def launch(task: Task) -> TaskLaunch:
            role = spec.role(task.key.role)
            if spec.gang:
                env = environment.for_pytorch(task, job.tasks[0], ranks[task.key], len(ranks))
            else:  # tasks that start apart cannot meet, so each is a world of its own
                env = environment.for_pytorch(task, task, 0, 1)
            env |= formats.task_variables(job, task)
            env |= {name: spec.reveal(value) for name, value in role.env.items() if not environment.is_reserved(name)}
            env |= environment.of_task(task)
            script = None if role.script is None else spec.reveal(role.script)
            return TaskLaunch(task.key, task.placement, role.command, script, env, self._logs.path(task.key))

        shared = environment.inherited(origin.environment) | {"PWD": origin.folder, **self._marks}
        shared.setdefault("PATH", os.environ.get("PATH", os.defpath))
        shared |= formats.job_variables(job, origin.folder) | environment.of_job(job)
        return GangLaunch(
            tuple(map(launch, tasks)),
            shared,
            origin.folder,
            origin.umask,
            origin.open_files,
            spec.time_limit,
            self._stop_grace,
        )
