"""The contract between the control loop and a backend. Every call may be repeated without harm."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from corral.backends.housekeeping import Housekeeper
from corral.model.access import Channel, Visit, Window
from corral.model.cluster import Node
from corral.model.events import Order, TaskEvent
from corral.model.gpus import Health, Stray
from corral.model.job import Job, Placement, Task, TaskKey
from corral.model.pods import Container, GivenFile, Shelf, Source
from corral.model.spec import JobSpec, RegistryLogin, Role
from corral.model.use import Gauge, Use
from corral.model.volumes import ClaimState, ClusterClaim

T = TypeVar("T")

POD_FILES, POD_WORKSPACE = "/.corral/given", "/workspace"  # where a pod has the `files` of its launch, and its code


class Exhausted(Exception):
    """The backend has run out of something that the scheduler does not count, such as ports, for now."""


@dataclass(frozen=True, slots=True)
class Pressure:
    load: float  # over the last minute, for each CPU
    disk_free: int | None  # None if it cannot be told


@dataclass(frozen=True, slots=True)
class Measurement:
    uses: Mapping[TaskKey, Use]  # without the tasks of which nothing is known
    cost: float = 0.0  # seconds of the server's CPU time
    fresh_for: float = 0.0  # seconds in which it is no use to measure again


@dataclass(frozen=True, slots=True)
class Survey:
    """One look at the GPUs that exist."""

    health: Mapping[int, Health] = field(default_factory=dict)
    strays: tuple[Stray, ...] = ()
    failure: str | None = None  # of the driver, so nothing else is known
    cost: float = 0.0  # seconds of the server's CPU time


@dataclass(frozen=True, slots=True)
class Hindrance:
    """Why a task that is placed has not started, or why the backend starts none."""

    code: str
    brief: str  # a few words, for a list
    message: str


@dataclass(frozen=True, slots=True)
class Keep:
    """The task stays when its command fails, until it is told otherwise or these seconds are over."""

    seconds: float
    certain: bool  # a failure is sure to begin the debug hold
    after_success: bool  # it also stays when its command succeeds, since a peer may yet fail
    way_in: str  # for the banner


@dataclass(frozen=True, slots=True)
class Bind:
    """A volume, as a task gets it."""

    name: str
    source: str  # a path of the machine. On Kubernetes, a claim's name and then any folder in it, as CLAIM/FOLDER
    target: str  # absolute, or relative to where the task starts
    read_only: bool
    claim: ClusterClaim | None = None  # the one that `source` names


@dataclass(frozen=True, slots=True)
class Stock:
    """A pod's shelf, as a task gets it."""

    shelf: Shelf
    source: str | None = None  # of a claim's volume, as in `Bind`, or a path on the node
    read_only: bool = False
    files: tuple[tuple[str, str, int], ...] = field(default=(), repr=False)  # path, content, mode
    claim: ClusterClaim | None = None  # the one that `source` names
    borrowed: tuple[GivenFile, ...] = ()  # from Secrets and ConfigMaps that only the cluster holds


@dataclass(frozen=True, slots=True)
class Workspace:
    """The code that each task gets a copy of: a snapshot from a user's store of uploads, or a git revision."""

    store: str | None = None
    snapshot: str | None = None
    git: str | None = field(default=None, repr=False)
    revision: str | None = None


@dataclass(frozen=True, slots=True)
class TaskLaunch:
    key: TaskKey
    placement: Placement
    command: tuple[str, ...]
    script: str | None = field(repr=False)
    env: Mapping[str, str] = field(repr=False)  # on top of the gang's
    log_path: str
    role: Role = field(default_factory=Role)  # for its limits, image and mounts
    login: RegistryLogin | None = None
    keep: Keep | None = None
    files: Mapping[str, str] = field(default_factory=dict, repr=False)  # a variable -> the text of the file it names
    volumes: tuple[Bind, ...] = ()
    container: Container | None = field(default=None, repr=False)  # of a pod, with its `$(NAME)` filled in
    stocks: tuple[Stock, ...] = ()  # the shelves that any container of that pod mounts
    init: tuple["TaskLaunch", ...] = ()  # each must succeed, in turn, before the command starts
    beside: tuple["TaskLaunch", ...] = ()  # the pod's further containers
    late: Mapping[str, Source] = field(
        default_factory=dict
    )  # a token in `env` or `command` -> what the node puts there
    secrets: frozenset[str] = field(default=frozenset(), repr=False)  # values that no object of a cluster may show
    borrowed_logins: tuple[str, ...] = ()  # pull secrets that only the cluster holds


@dataclass(frozen=True, slots=True)
class GangLaunch:
    """Tasks that start together or not at all."""

    tasks: tuple[TaskLaunch, ...]
    env: Mapping[str, str] = field(repr=False)
    folder: str
    umask: int
    open_files: int | None
    time_limit: float | None
    stop_grace: float
    inherited: Mapping[str, str] = field(default_factory=dict, repr=False)  # beneath `env`, and not for containers
    interactive: bool = False
    window: Window | None = None  # of the command's terminal, if it has one
    peers_enter: bool = False  # its tasks start programs in each other, and must not need the server for that
    account: str | None = None  # as `Backend.account` gave it
    guest: bool = False  # its owner has no account, and gets nothing of the machine or of `account`
    workspace: Workspace | None = None
    together: bool = True  # False where the tasks of a job that is no gang merely got their places at once
    spec: JobSpec | None = field(default=None, repr=False)  # for its kind, its size and its choice of nodes
    trusted: bool = False  # its owner is an admin, so its pod may name what else the cluster has
    pod_life: float | None = None  # the longest that the site lets a pod last which no Job has made

    @property
    def is_attended(self) -> bool:
        """Somebody gives its command input, or sits at its terminal."""
        return self.interactive or self.window is not None


class Console(Protocol):
    """The input of a task's own command, and word of its output, which goes to the log."""

    async def printed(self, offset: int) -> bool:
        """Returns True once the log is longer than this, and False once the command has ended."""

    async def write(self, data: bytes) -> None: ...

    def end_input(self) -> None: ...

    def resize(self, window: Window) -> None: ...

    def close(self) -> None: ...


class ClaimKeeper(Protocol):
    """A cluster's claims, which hold the volumes there. Each call ends in bounded time, and may raise a `Refusal`."""

    @property
    def keeps_names(self) -> bool:
        """Whether a manifest's claim is made under its own name."""

    def name_for(self, volume: str) -> str:
        """A claim's name that no other volume and no other installation has. It begins with corral-."""

    def wait_for(self, call: Coroutine[Any, Any, T]) -> T:
        """Runs it on the event loop, for another thread."""

    async def look(self, name: str, events: bool = False) -> ClaimState | None: ...

    async def keys(self, kind: str, name: str) -> frozenset[str] | None:
        """Of a "Secret" or a "ConfigMap" of the namespace. None if there is none. Corral's own are refused."""

    async def provide(self, claim: ClusterClaim, dry_run: bool = False) -> None:
        """Make it unless it is there. A borrowed one must be."""

    async def amend(self, claim: ClusterClaim, dry_run: bool = False) -> None:
        """As `provide`, and one that is there gets what `claim` states."""

    async def remove(self, claim: ClusterClaim) -> None:
        """With its files, if Corral has made it."""

    async def run_python(self, claim: ClusterClaim, program: str) -> Channel:
        """The program starts in the claim's top folder. What was needed for that goes when the channel is closed."""


class Gpus(Protocol):
    """The GPUs of a backend that picks them itself, by their numbers in placements."""

    @property
    def nodes(self) -> Mapping[int, str]: ...

    @property
    def is_watching(self) -> bool:
        """False if they are only declared, or the settings say so."""

    async def look(self) -> Survey:
        """One at a time."""

    def follow(self, check: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """It is awaited when the backend opens, and before a task gives back a GPU."""

    def withhold(self, reasons: Mapping[int, str]) -> None:
        """No new task gets these, and the backend's nodes say so."""


class Backend(Protocol):
    @property
    def gpus(self) -> Gpus | None:
        """None where Kubernetes picks them."""

    @property
    def nodes(self) -> Sequence[Node]: ...

    @property
    def claims(self) -> ClaimKeeper | None:
        """None where volumes are folders of the server's machine."""

    @property
    def housekeeper(self) -> Housekeeper | None:
        """None where each node clears away its own scratch and images."""

    @property
    def unmeasured(self) -> Mapping[Gauge, str]:
        """Why a task that has run for a while may have no such figure, as sentences."""

    @property
    def outage(self) -> str | None:
        """Why its cluster is out of reach, as a phrase."""

    def account(self, own: str | None) -> str | None:
        """What the tasks of a user with this Unix account, or with none, run as. None: as the server does."""

    def refusal(self, spec: JobSpec, account: str | None) -> str | None:
        """Why this backend could never run the job for a user with this Unix account, or with none. It may block."""

    def warnings(self, spec: JobSpec) -> list[str]:
        """What it would run otherwise than asked. It may block."""

    def pressure(self, node: str, disk: str | None) -> Pressure:
        """`disk` is a path there; the default is where scratch goes. It may block."""

    async def measure(self, tasks: Sequence[Task]) -> Measurement:
        """What all the tasks that have started use now. After the last has ended, it is called once with none."""

    def cuda_folders(self) -> Mapping[str, str]:
        """The folder of each NVIDIA library that only LD_LIBRARY_PATH can lead to. It may block."""

    async def open(self, live: Sequence[Task], report: Callable[[TaskEvent], None]) -> set[TaskKey]:
        """Find the tasks that the store calls live, and report on them from now on.

        Returns those that are sure never to have been launched. A task in doubt is reported as lost.
        """

    async def close(self) -> None:
        """Stop watching. Tasks go on."""

    def follow_nodes(self, changed: Callable[[], None]) -> None:
        """Once open, it calls this on the event loop whenever `nodes` has changed."""

    def assign(self, node: str, role: Role, leader: bool, job: Job | None = None, index: int = 0) -> Placement:
        """Pick free devices and ports for a task of the job, and hold them. Raises `Exhausted`."""

    def hold(self, placement: Placement) -> None: ...

    def free(self, placement: Placement) -> None: ...

    def launch(self, gang: GangLaunch) -> None:
        """Start each task, unless its key has been started before."""

    def tell(self, key: TaskKey, order: Order, value: float | None = None) -> None: ...

    def hindrance(self, key: TaskKey) -> Hindrance | None:
        """What keeps a launched task from starting, as far as is known."""

    def latest_end(self, key: TaskKey) -> float | None:
        """When the task ends whatever it is told, if it must."""

    async def visit(self, key: TaskKey, visit: Visit) -> Channel:
        """Like the next two, it raises `Conflict` if the task has gone."""

    async def attach(self, key: TaskKey) -> Console: ...

    async def connect(self, key: TaskKey, host: str, port: int) -> Channel: ...

    def forget(self, key: TaskKey) -> None:
        """Drop the record of a task whose exit is committed."""
