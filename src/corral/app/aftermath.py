"""What a home shows of the time since a backup, when no database can tell: job numbers, logs and running tasks."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from corral.app import traces
from corral.app.folders import data_folders
from corral.backends.kubernetes.names import Names
from corral.backends.local import claims
from corral.config import Settings
from corral.model.job import Task
from corral.storage.logs import SAMPLES
from corral.wire.home import Home


class Aftermath:
    def __init__(self, home: Home, settings: Settings, installation: str, runs: Mapping[int, Sequence[Task]]) -> None:
        """`runs` are those that the restored database knows, by unfinished job."""
        self._runs, self._grace = runs, settings.stop_grace
        self._tasks, self._logs = Path(home.tasks), Path(data_folders(home, settings)["logs"], installation[:8])
        live = [task.key for tasks in runs.values() for task in tasks if task.exit is None]
        self._claims = traces.claims_in(home) - {claims.claim_of(installation, key) for key in live}
        self._pods = traces.pods_in(home) - set(map(Names(installation).of_task, live))

    def strays(self) -> list[int]:
        """The jobs with running tasks that the database does not know."""
        running = (claim for claim in self._claims if claims.is_running(self._tasks, claim))
        return sorted({*map(claims.job_of, running), *self._jobs_of_pods()})

    def highest_job(self) -> int:
        """A job that has printed nothing and does not run has left no trace."""
        highest = max([0, *map(claims.job_of, self._claims), *self._jobs_of_pods()])
        with suppress(FileNotFoundError), os.scandir(self._logs) as folders:
            return max(highest, max((int(one.name) for one in folders if one.name.isdecimal()), default=0))
        return highest

    def end_strays(self) -> None:
        """On Kubernetes, the next server removes the pods that it has no task for."""
        claims.end(self._tasks, self._claims, self._grace + 10)

    def set_logs_aside(self, jobs: Iterable[int], ending: str) -> int:
        """A job that is resumed would add to the log of a run that it has had since. Returns how many there were."""
        count = 0
        for number in jobs:
            known = {str(task.key) for task in self._runs.get(number, ())}
            with suppress(FileNotFoundError):
                for name in os.listdir(folder := self._logs / str(number)):
                    key, _, kind = name.rpartition(".log")
                    if key and key not in known and kind in ("", ".streams", SAMPLES):
                        os.rename(folder / name, folder / f"{name}.{ending}")
                        count += not kind
        return count

    def _jobs_of_pods(self) -> list[int]:
        return [claims.job_of(name.removeprefix("corral-")) for name in self._pods]
