"""What the native API answers, and what `--json` prints. Times are RFC 3339 in UTC, and memory is in MiB."""

from corral.wire.record import Record

API = "/api/v1"
STANDBY = "standby"  # the code of the error with which a standby answers every call
MAX_FILE_BYTES = 2**20
STATES = (
    "held",
    "pending",
    "starting",
    "running",
    "suspended",
    "debugging",
    "stopping",
    "succeeded",
    "failed",
    "stopped",
)
FINAL_STATES = STATES[-3:]


class Reason(Record):
    """Why a job waits. `brief` is a few words for a list."""

    code: str
    brief: str
    message: str


class Diagnosis(Record):
    """Why a job or an attempt failed. `evidence` is a line from the log of `task`."""

    code: str
    message: str
    advice: str
    evidence: str | None
    task: str | None


class Hold(Record):
    """A failed job is kept for a look inside during this time."""

    since: str
    until: str
    seconds_left: float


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
    debugging: int
    unstarted: str  # the indices of those that wait and have no record yet, like `indices`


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
    gpu_model: str | None
    node_labels: dict[str, str]
    exclusive: bool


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
    reason: Reason | None
    array: Array | None
    diagnosis: Diagnosis | None
    hold: Hold | None
    project: str | None
    group: str | None
    submit_host: str | None
    hosts: dict[str, int | float]  # the nodes of its latest attempt, the first task's first, with its CPUs on each
    suspended_by: str | None  # "user" or "system"; `reason` says more. A job suspended before its start is held

    @property
    def ended(self) -> bool:
        return self.state in FINAL_STATES

    @property
    def settled(self) -> bool:
        """Its result is known: it has ended, or has failed and is kept for debugging."""
        return self.ended or self.state == "debugging"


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
    restarted_after: str | None  # why its previous run ended, such as lost, preempted or user_error
    exit_code: int | None
    started_at: str | None
    ended_at: str | None


class Attempt(Record):
    """One run of a job, numbered from 1. The peaks are those of its largest task, where they were measured.

    `excused` says that it failed by a fault of the platform, and used up no retry.
    """

    number: int
    state: str
    exit_code: int | None
    started_at: str
    ended_at: str | None
    diagnosis: Diagnosis | None
    nodes: list[str]
    peak_memory_mb: int | None
    peak_disk_mb: int | None
    excused: bool


class Role(Record):
    """Identical tasks, with what each asks for. Secrets stand in `script` as references."""

    name: str
    replicas: int
    gpus: int
    cpus: int | float
    memory_mb: int
    command: list[str]
    script: str | None
    image: str | None
    disk_mb: int | None
    mounts: list[str]
    memory_limit_mb: int | None
    workdir: str | None
    input: str | None
    output: str | None
    errors: str | None
    volumes: list[str]


class Change(Record):
    """A job has entered a state. `note` says who suspended it."""

    at: str
    state: str
    note: str


class Code(Record):
    """What a job's tasks start in: an uploaded snapshot, or a git repository."""

    snapshot: str | None
    git: str | None
    revision: str | None


class Saving(Record):
    """A smaller request that would have served. `key` is gpus, cpus, memory or time, as in a job file."""

    key: str
    role: str | None
    asked: str
    suggested: str
    message: str


class JobDetail(Job):
    """A job with its parts. Only its owner and admins get its folder, code, commands and paths."""

    folder: str
    after: list[str]
    debug_hold_s: float | None
    interactive: bool
    terminal: bool
    condition: str | None
    not_before: str | None
    history: list[Change]
    roles: list[Role]
    tasks: list[Task]
    attempts: list[Attempt]
    code: Code | None
    warnings: list[str] | None  # its alerts, such as for idle GPUs
    suggestions: list[Saving]


class Submitted(Record):
    """A job's page is at `portal` + `/jobs/` + its `ref`."""

    jobs: list[Job]
    warnings: list[str]
    portal: str | None


class LsfSubmitted(Record):
    """Either `job`, or `wants`: the file that the client must read and send as the script. `-` is standard input.

    A file that is missing, or has no #BSUB line, is a command. So say `is_command` if it cannot be read as text.
    """

    wants: str | None
    job: Job | None
    warnings: list[str]
    named_queue: bool  # or else it is the default
    waits: bool  # -K
    interactive: bool
    terminal: bool


class Commanded(Record):
    """The jobs that a command reached, and why it reached no others."""

    jobs: list[Job]
    refusals: list[str]


class Suggestion(Record):
    """A change that was tried, as a new submit. `flags` is null where only the file can make it."""

    message: str
    flags: str | None
    starts_in_s: float


class Why(Record):
    """Why a job waits, and until when. `basis` says what the start rests on, or why none is known.

    For a job that does not wait, the reason's code is its state. It is `ready` when nothing is in the way.
    """

    reason: Reason
    starts_in_s: float | None
    starts_at: str | None
    basis: str | None
    suggestions: list[Suggestion]


class PreviewedJob(Request):
    why: Why


class Preview(Record):
    """What a submit would do."""

    jobs: list[PreviewedJob]
    warnings: list[str]


class Source(Record):
    """The file that a job was submitted as. Both fields are null for a bare command."""

    name: str | None
    text: str | None


class Amounts(Record):
    """Null where nothing is set."""

    gpus: int | None
    cpus: int | float | None
    memory_mb: int | None


class Queue(Record):
    """`adjusted` are the keys that a command has set, which beat corral.yaml."""

    name: str
    default: bool
    closed: bool
    guarantee: Amounts
    max: Amounts
    eligible_per_user: int | None
    queued_per_user: int | None
    gpus_per_user: int | None
    default_time_s: float | None
    max_time_s: float | None
    used: Amounts
    running: int
    waiting: int
    adjusted: list[str]
    debug_hold_s: float | None
    max_disk_mb: int | None
    members: list[str] | None  # null: everybody
    image: str | None  # for a job that names none
    stop_idle_s: float | None  # from the warning that a job's GPUs are idle until it is stopped


class HeldJob(Record):
    """A job that is kept for debugging, with the GPUs that it has on one node."""

    ref: str
    user: str
    gpus: int
    hold: Hold


class WithheldGpu(Record):
    """`message` is like "GPU 1 has fallen off the bus". Kubernetes does not say which GPU it is."""

    gpu: int | None
    message: str
    in_use: bool  # a task still has it


class Node(Record):
    """`state` is ready, draining, drained, no_jobs, overloaded, or closed by Kubernetes."""

    name: str
    state: str
    drain_reason: str | None
    gpu_model: str | None
    labels: dict[str, str]
    gpus: int
    cpus: int | float
    memory_mb: int
    free_gpus: int
    free_cpus: int | float
    free_memory_mb: int
    jobs: list[str]
    held: list[HeldJob]
    taints: list[str] | None
    known_labels: dict[str, str] | None  # those that it has by what it is, such as nvidia.com/gpu.product
    down: bool | None  # Kubernetes has lost touch with it, or finds it not ready
    taken: Amounts | None  # by pods that are not Corral's
    quota: Amounts | None  # set where it stands for a namespace. Without a limit, its size is just a large number
    withheld: list[WithheldGpu]  # of its `gpus`, those that no new task gets


class Secret(Record):
    """Its value never leaves the server, except into its owner's jobs. With `registry`, it is a login for images."""

    name: str
    registry: str | None
    username: str | None
    changed_at: str


class Unsent(Record):
    """A notification that waits. `failure` says why the last try did not work."""

    job: str
    to: str
    title: str
    tries: int
    failure: str | None


class Notifications(Record):
    """Where and when a user is notified. Tokens and passwords are hidden in the addresses."""

    to: list[str]
    on: list[str]
    unsent: list[Unsent]


class Server(Record):
    pid: int
    url: str
    version: str
    home: str
    notices: list[str]
    user: str
    host: str
    lsf_memory_unit: str
    lsf_memory_per: str
    admin: bool  # like `user`, of the caller
    standbys: list[str] | None  # None without failover
    backend: str  # "local" or "kubernetes"


class Error(Record):
    """The body of every answer that is not a success."""

    code: str
    message: str
