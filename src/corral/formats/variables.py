"""The variables of other systems that a job can ask for."""

from collections.abc import Callable, Mapping

from corral.formats.openpai.variables import openpai_variables
from corral.model.job import TaskContext

VARIABLE_SETS: Mapping[str, Callable[[TaskContext], dict[str, str]]] = {"openpai": openpai_variables}


def task_variables(context: TaskContext) -> dict[str, str]:
    variables: dict[str, str] = {}
    for name in context.job.spec.variables:
        variables |= VARIABLE_SETS[name](context)
    return variables
