"""What the native API answers, and what `--json` prints. Times are RFC 3339 in UTC, and memory is in MiB."""

from corral.wire.record import Record

API = "/api/v1"
MAX_FILE_BYTES = 2**20
STATES = ("held", "pending", "starting", "running", "suspended", "stopping", "succeeded", "failed", "stopped")
FINAL_STATES = STATES[-3:]


class Reason(Record):
    """Why a job waits."""

    code: str
    message: str


class Diagnosis(Record):
    """Why a job or an attempt failed."""

    code: str
    message: str
    advice: str


class Array(Record):
    """How an array's elements stand."""

    indices: str
    max_running: int | None
    size: int
    waiting: int
    running: int
    succeeded: int
    failed: int
    stopped: int


class Request(Record):
    """What a job asks for. The resources are totals over its tasks, and for an array those of one element."""

    name: str
    queue: str
    priority: int
    task_count: int
    gpus: int
    cpus: int | float
    memory_mb: int
    time_limit_s: float | None
    retries: int
    array_size: int | None
    reason: Reason | None


class Job(Request):
    """A job, an array or an array element. `ref` names it in any call: `7`, or `7[3]`."""

    id: int
    array_index: int | None
    ref: str
    user: str
    state: str
    exit_code: int | None
    attempt: int
    submitted_at: str
    started_at: str | None
    ended_at: str | None
    array: Array | None
    diagnosis: Diagnosis | None

    @property
    def ended(self) -> bool:
        return self.state in FINAL_STATES


class Task(Record):
    """A task of the latest attempt. `gpus` are device numbers; `node` is null until the task is placed."""

    role: str
    index: int
    state: str
    node: str | None
    gpus: list[int]
    address: str | None
    port: int | None
    ports: dict[str, list[int]]
    restarts: int
    exit_code: int | None
    started_at: str | None
    ended_at: str | None


class Attempt(Record):
    """One run of a job, numbered from 1."""

    number: int
    state: str
    exit_code: int | None
    started_at: str
    ended_at: str | None
    diagnosis: Diagnosis | None


class Role(Record):
    """Identical tasks, with what each asks for. Secrets stand in `script` as references."""

    name: str
    replicas: int
    gpus: int
    cpus: int | float
    memory_mb: int
    command: list[str]
    script: str | None


class JobDetail(Job):
    """A job with its parts."""

    folder: str
    after: list[str]
    roles: list[Role]
    tasks: list[Task]
    attempts: list[Attempt]


class Submitted(Record):
    jobs: list[Job]
    warnings: list[str]


class Preview(Record):
    """What a submit would do. A job with no `reason` would start at once."""

    jobs: list[Request]
    warnings: list[str]


class Source(Record):
    """The file that a job was submitted as. Both fields are null for a bare command."""

    name: str | None
    text: str | None


class Node(Record):
    name: str
    gpu_model: str | None
    gpus: int
    cpus: int | float
    memory_mb: int
    free_gpus: int
    free_cpus: int | float
    free_memory_mb: int
    jobs: list[str]


class Server(Record):
    pid: int
    url: str
    version: str
    home: str
    notices: list[str]


class Error(Record):
    """The body of every answer that is not a success."""

    code: str
    message: str
