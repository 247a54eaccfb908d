"""The variables of other systems that a job can ask for."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from corral.formats.openpai import variables as openpai
from corral.model.job import Job, Task


class VariableSet(NamedTuple):
    """In two parts, so that a gang's list of peers is worked out once and not for each task."""

    of_job: Callable[[Job, str], dict[str, str]]
    of_task: Callable[[Task], dict[str, str]]


VARIABLE_SETS: Mapping[str, VariableSet] = {"openpai": VariableSet(openpai.of_job, openpai.of_task)}


def job_variables(job: Job, folder: str) -> dict[str, str]:
    """The same for all tasks. `job.tasks` are the peers."""
    return {name: value for key in job.spec.variables for name, value in VARIABLE_SETS[key].of_job(job, folder).items()}


def task_variables(job: Job, task: Task) -> dict[str, str]:
    return {name: value for key in job.spec.variables for name, value in VARIABLE_SETS[key].of_task(task).items()}
