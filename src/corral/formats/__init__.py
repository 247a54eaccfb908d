"""Job files to `JobSpec`s and back, and the variables that each format's jobs expect."""

from corral.formats.native.schema import job_schema
from corral.formats.reading import Reading, read_jobs
from corral.formats.variables import job_variables, task_variables
from corral.formats.writing import WRITERS, Written, write_jobs

__all__ = ["WRITERS", "Reading", "Written", "job_schema", "job_variables", "read_jobs", "task_variables", "write_jobs"]
