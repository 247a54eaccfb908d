"""A submitted job as it stands at one moment: its state, its attempts and its tasks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from corral.model.conditions import Condition
from corral.model.findings import Finding
from corral.model.indices import IndexSet
from corral.model.spec import JobSpec
from corral.model.tallies import Used


class State(StrEnum):
    HELD = "held"
    PENDING = "pending"
    STARTING = "starting"
    RUNNING = "running"
    SUSPENDED = "suspended"
    DEBUGGING = "debugging"
    STOPPING = "stopping"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"

    @property
    def final(self) -> bool:
        return self in FINAL_STATES


FINAL_STATES = frozenset({State.SUCCEEDED, State.FAILED, State.STOPPED})


class Cause(StrEnum):
    """Who or what ended a task or a job."""

    EXITED = "exited"  # the command itself, or a signal from outside Corral
    TIME_LIMIT = "time_limit"
    STOPPED = "stopped"
    OUT_OF_MEMORY = "out_of_memory"
    DISK_LIMIT = "disk_limit"
    NOT_STARTED = "not_started"
    IMAGE_PULL = "image_pull"
    LOST = "lost"
    PREEMPTED = "preempted"
    DEPENDENCY = "dependency"
    IDLE = "idle"  # its queue stopped it for leaving its GPUs unused
    STALLED = "stalled"  # it was placed, and it or its gang did not come up in time. It waits again


# How the detail of a lost task begins, where more is known.
EVICTED, NODE_LOST = "Kubernetes evicted its pod", "Kubernetes lost its node"


class JobId(NamedTuple):
    number: int
    element: int | None = None

    def __str__(self) -> str:
        return str(self.number) if self.element is None else f"{self.number}[{self.element}]"

    @property
    def in_shell(self) -> str:
        """As it is typed in a command."""
        return str(self) if self.element is None else f"'{self}'"

    @classmethod
    def parse(cls, text: str) -> "JobId | None":
        match = re.fullmatch(r"(\d{1,18})(?:\[(\d{1,9})\])?", text, re.ASCII)
        return cls(int(match[1]), int(match[2]) if match[2] else None) if match else None


@dataclass(frozen=True, slots=True)
class TaskKey:
    """One run of one task. A backend starts each key at most once."""

    job: JobId
    attempt: int
    role: str
    index: int
    run: int = 0  # counts the restarts of this task alone, in a job that is not a gang

    @property
    def label(self) -> str:
        return f"{self.role}.{self.index}"

    def __str__(self) -> str:
        element = "" if self.job.element is None else f"_{self.job.element}"
        return f"{self.job.number}{element}.{self.attempt}.{self.label}.{self.run}"


@dataclass(frozen=True, slots=True)
class Placement:
    """What one task has been given."""

    node: str
    address: str
    port: int  # where its peers can reach it
    master_port: int | None = None  # for PyTorch's rendezvous, on the task that leads it
    gpus: tuple[int, ...] = ()
    ports: Mapping[str, tuple[int, ...]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Exit:
    at: float
    cause: Cause
    code: int | None = None  # 128+n after signal n; None when it is unknown or no command ran
    detail: str = ""
    peak_memory: int | None = None  # bytes: of all its processes where they are watched, else of the largest
    peak_disk: int | None = None  # bytes of scratch, where it has a limit
    finding: Finding | None = None
    culprit: str | None = None  # the node on which it stalled

    @property
    def succeeded(self) -> bool:
        return self.cause is Cause.EXITED and self.code == 0


@dataclass(frozen=True, slots=True)
class Task:
    key: TaskKey
    placement: Placement
    placed_at: float
    started_at: float | None = None
    exit: Exit | None = None
    restarts: bool = False  # it failed or was preempted, and waits for its next run
    failures: int = 0  # of its earlier runs. Where it renews: those in a row that ended soon
    excused: int = 0  # earlier runs that a fault of the platform ended, which are no failures
    preempted_at: float | None = None  # only in a job that is not a gang; a gang is preempted whole
    kept: Exit | None = None  # how its command ended, in a debug job whose task stays beyond that
    time_used: float = 0.0  # of the job's deadline, when this run began
    rests_until: float | None = None  # it renews and keeps ending, so it pauses while its peers go on
    host: str | None = None  # the node that the backend chose, where its placement names a whole cluster
    stalled_on: tuple[str, ...] = ()  # the nodes of its earlier runs that stalled in a row, the latest first
    held_before: float = 0.0  # seconds for which its earlier runs held resources. Their own records may be gone
    left_at: float | None = None  # when it let go of its resources, if it was kept beyond its command's exit
    used: Used | None = None  # once it has ended, if it ran long enough to be measured
    restarted_after: str | None = None  # the code of its previous run's diagnosis, or else that run's cause

    @property
    def node(self) -> str:
        return self.host or self.placement.node

    @property
    def result(self) -> Exit | None:
        return self.exit or self.kept


@dataclass(frozen=True, slots=True)
class Outcome:
    """How an attempt or a job ends, and the exit that decided it. A preempted attempt ends as `pending`."""

    state: State
    exit: Exit
    role: str | None = None
    index: int | None = None


@dataclass(frozen=True, slots=True)
class Hold:
    """The time for which a failed attempt's tasks are kept for a look inside."""

    since: float
    until: float
    warned: bool = False  # its owner has been told that it ends soon
    released: bool = False
    cut_short: str = ""  # why, if neither its time nor a stop ended it

    @property
    def warn_at(self) -> float:
        return self.until - min(24 * 3600, (self.until - self.since) / 4)


@dataclass(frozen=True, slots=True)
class Attempt:
    number: int  # from 1
    started_at: float
    ended_at: float | None = None
    outcome: Outcome | None = None  # known before `ended_at`, while the other tasks are being stopped
    suspended_for: float = 0.0  # seconds that do not count toward the time limit
    hold: Hold | None = None
    excused: bool = False  # it failed by a fault of the platform, and used up no retry
    nodes: tuple[str, ...] = ()  # these three are filled in as it ends
    peak_memory: int | None = None  # of its largest task
    peak_disk: int | None = None


@dataclass(frozen=True, slots=True)
class ArrayProgress:
    """The count of an array's elements. Those in `waiting` have no record of their own yet."""

    waiting: IndexSet
    unfinished: int = 0  # elements that have a record and have not ended
    running: int = 0  # of those, the ones in an attempt
    succeeded: int = 0
    failed: int = 0
    stopped: int = 0
    worst: tuple[int, Outcome] | None = None  # the lowest element that failed, or else the lowest that was stopped
    debugging: int = 0  # of the running ones


@dataclass(frozen=True, slots=True)
class Job:
    """A job, an array, or one element of an array."""

    id: JobId
    spec: JobSpec  # with its name, queue and time limit settled
    user: str
    submitted_at: float
    state: State = State.PENDING
    waiting_for: tuple[JobId, ...] = ()
    suspended: bool = False
    suspended_at: float | None = None
    over_limit: bool = False  # its user has too many jobs waiting in the queue
    retry_at: float | None = None  # it pauses until then: it keeps failing, or was asked to start no sooner
    stop_requested: bool = False
    started_at: float | None = None
    ended_at: float | None = None
    outcome: Outcome | None = None
    attempts: tuple[Attempt, ...] = ()
    tasks: tuple[Task, ...] = ()  # of the latest attempt: the latest run of each task that has been placed
    array: ArrayProgress | None = None
    condition: Condition | None = None  # what is left of it. `waiting_for` then has the jobs that it names
    overload: str | None = None  # why the system has suspended it
    suspensions: tuple[tuple[float, str], ...] = ()  # the latest: when, and by whom it is suspended since, if anybody
    suspended_for: float = 0.0  # seconds since its first start that do not count toward the deadline
    warned_of: float | None = None  # the end by a time limit that its owner has been told of
    in_doubt: bool = False  # it is from a backup and may have run since, so nothing of it starts until it is resumed

    @property
    def paused(self) -> bool:
        return self.suspended or self.overload is not None

    @property
    def suspended_by(self) -> str | None:
        return "user" if self.suspended else "system" if self.overload else None

    @property
    def name(self) -> str:
        return self.spec.name or ""

    @property
    def queue(self) -> str:
        return self.spec.queue or ""

    @property
    def attempt(self) -> Attempt | None:
        """The attempt under way."""
        return self.attempts[-1] if self.attempts and self.attempts[-1].ended_at is None else None

    @property
    def hold(self) -> Hold | None:
        """The debug hold under way."""
        hold = attempt.hold if (attempt := self.attempt) else None
        return None if hold is None or hold.released else hold

    @property
    def verdict(self) -> Outcome | None:
        """How it has ended, or is sure to end."""
        return self.outcome or (self.attempts[-1].outcome if self.attempts and self.attempts[-1].hold else None)

    @property
    def live_tasks(self) -> list[Task]:
        """The tasks that hold resources."""
        return [task for task in self.tasks if task.exit is None]

    @property
    def resting_tasks(self) -> list[Task]:
        if self.spec.gang or (attempt := self.attempt) is None or attempt.outcome:
            return []
        return [task for task in self.tasks if task.rests_until]

    @property
    def wakes_at(self) -> float | None:
        """When the next pause ends, its own or a task's."""
        if self.retry_at or self.spec.gang:
            return self.retry_at
        return min((task.rests_until for task in self.resting_tasks if task.rests_until), default=None)

    @property
    def exit_code(self) -> int | None:
        return verdict.exit.code if (verdict := self.verdict) else None

    @property
    def failures(self) -> int:
        """The attempts that have used up a retry."""
        outcomes = (attempt.outcome for attempt in self.attempts if not attempt.excused)
        return sum(outcome is not None and outcome.state is State.FAILED for outcome in outcomes)

    @property
    def unfinished(self) -> int:
        """How many jobs this record counts as against a limit. An array counts its elements, so they count as none."""
        if self.state.final or self.id.element is not None:
            return 0
        return len(self.array.waiting) + self.array.unfinished if self.array else 1
