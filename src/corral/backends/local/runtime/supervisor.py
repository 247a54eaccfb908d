"""The supervisor of one task. It owns the processes, the deadlines, the log, the debug hold and the exit record."""

from __future__ import annotations

import os
import select
import signal
import socket
import time
from contextlib import suppress

from corral.backends.local.runtime import accounts, cgroups, leftovers, shelves, task_files, tree
from corral.backends.local.runtime.container import Container
from corral.backends.local.runtime.host import Host
from corral.backends.local.runtime.keeping import NEVER, Keeping
from corral.backends.local.runtime.limits import MEMORY_PERIOD, Limits
from corral.backends.local.runtime.log_writer import STDERR, LogWriter
from corral.backends.local.runtime.reports import Reports
from corral.backends.local.runtime.spawn import NotStarted, exit_code
from corral.backends.local.runtime.streams import Streams
from corral.backends.local.runtime.visits import Visits
from corral.backends.local.runtime.workspace import Workspace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from corral.backends.local.runtime.messages import Account, Gang, Task

LINGER = 1.0  # how long what the command left behind, such as a `tee`, may take to finish by itself
RETRY = 0.1  # between two rounds of SIGKILL, or two tries of a full disk
BRIEF_GRACE = 2.0  # where there is no checkpoint to wait for
ENGINE_PATIENCE = 30.0  # for a container to go, after which it is removed by force
_SHUTDOWN = "its supervisor was told to end, as happens when the machine shuts down"
_UNMAPPED = 65534  # the uid that the server has as seen from a user namespace
_CAUGHT = (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Supervisor:
    def __init__(self, gang: Gang, task: Task, listener: socket.socket, barrier: tuple[int, int] | None) -> None:
        """`barrier` is a pipe that the whole gang shares. It ends when every task is ready to start, or has failed."""
        self._gang, self._task, self._barrier = gang, task, barrier
        self._reports = Reports(task["claim"], listener)
        self._log = LogWriter(task["log"])
        self._poll = select.epoll()  # unlike poll, it lists the two streams in the order in which they got data
        self._streams = Streams(self._log, self._poll, gang["window"] is not None)
        self._place = self._place_of(task)
        self._init: str | None = None  # the name of the init container whose turn it is
        self._visits, self._limits = Visits(self._place), Limits(task, self._place)
        self._keeping = Keeping(task["keep"])
        self._has_jobs_rights = gang["account"] is None
        self._workspace: Workspace | None = None
        self._command = 0
        self._code: int | None = None
        self._cause, self._detail = "exited", ""
        self._exited_at = 0.0
        self._stays = self._kept = False  # the second, once that has been reported
        self._cut_short = False
        self._peak = 0
        self._children = True
        self._warn_at = self._kill_at = self._give_up_at = NEVER
        self._paused_at: float | None = None
        self._time_limit, self._counted_from = gang["time_limit"] or NEVER, NEVER

    def _place_of(self, task: Task) -> Container | Host:
        if container := task["container"]:
            return Container(self._gang, task, container, self._wait_for, self._streams.say)
        return Host(self._gang, task)

    def run(self) -> None:
        try:
            self._supervise()
        except Exception:
            import traceback

            self._log.write(STDERR, traceback.format_exc().encode(errors="backslashreplace"))
            raise

    def _supervise(self) -> None:
        tree.name_process("corral-task")
        self._signals = self._catch_signals()
        self._oom_kills = tree.oom_kills()
        try:
            self._set_up()
            if all(map(self._initialise, self._task["init"])):
                self._start()
        except NotStarted as failure:
            self._not_started(failure)
        self._wait_for_all()
        self._streams.drain()
        if self._kept and self._keeping.held:
            self._streams.say(f"corral: The debug hold has ended{f': {self._detail}' * self._cut_short}.\n".encode())
        if self._workspace and (words := self._workspace.parting_words()):
            self._streams.say(words)
        while self._log.stalled and self._cause == "exited":
            self._wait_and_handle()
        if self._has_jobs_rights:
            self._remove_leftovers()
        self._report("ended", time.time())
        self._reports.wait_until_recorded()

    def _wait_for_all(self) -> None:
        while self._children or (self._stays and self._kill_at == NEVER):
            self._wait_and_handle()

    def _remove_leftovers(self) -> None:
        if self._task["container"]:
            leftovers.remove_container(self._task["scratch"])
        if leftovers.has_scratch(self._task) or self._task["cgroup"]:
            leftovers.remove_folders(self._task["scratch"], self._task["cgroup"])

    def retire(self) -> bool:
        """Let go of the task, and say whether this process is fit for another. Plain descriptors stay open."""
        signal.set_wakeup_fd(-1)
        for number in _CAUGHT:
            signal.signal(number, signal.SIG_DFL)
        self._poll.close()
        for link in (self._reports.listener, *self._reports.links.values()):
            link.close()
        return self._cause == "exited" and self._kill_at == NEVER

    def _catch_signals(self) -> int:
        signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in _CAUGHT:
            signal.signal(number, lambda *_: None)
        self._poll.register(signals, select.EPOLLIN)
        self._poll.register(self._reports.listener, select.EPOLLIN)
        return signals

    def _set_up(self) -> None:
        try:
            wanted = self._task["workspace"]
            workspace = self._workspace = Workspace(self._gang, self._task, wanted) if wanted else None
            if account := self._gang["account"]:
                self._become(account)
            if leftovers.has_scratch(self._task):
                os.mkdir(self._task["scratch"])
            if workspace:
                workspace.fill(self._wait_for, self._streams.say)
            task_files.write_given(self._task)
            shelves.make(self._task)
            self._streams.copies.open(self._task["copies"], self._gang["umask"])
        except OSError as error:
            raise _not_set_up(error) from None

    def _initialise(self, init: Task) -> bool:
        """Run an init container as if it were the task. Returns whether the next container may start."""
        self._turn_to(init)
        self._streams.say(f"corral: init container {self._init}\n".encode())
        try:
            self._place.prepare()
            files = self._streams.open(False, None, self._place.pipe)
        except OSError as error:
            raise _not_set_up(error) from None
        self._begin(files)
        self._wait_for_all()
        if self._code or self._cause != "exited":
            self._code = self._code or None
            return False
        self._streams.close()
        self._place.let_go()
        leftovers.remove_container(init["scratch"])
        if init["cgroup"]:
            cgroups.remove(init["cgroup"])
        self._command, self._code, self._children = 0, None, True
        self._kill_at = self._give_up_at = NEVER
        self._count_time()
        self._turn_to(self._task)
        return True

    def _turn_to(self, task: Task) -> None:
        self._init = task["init_name"]
        self._visits.place = self._place = self._place_of(task)
        self._limits = Limits(task, self._place)

    def _start(self) -> None:
        try:
            self._place.prepare()
            if self._barrier:
                os.close(self._barrier[1])
                self._wait_for(self._barrier[0])
            files = self._streams.open(self._gang["interactive"], self._gang["window"], self._place.pipe)
        except OSError as error:
            raise _not_set_up(error) from None
        self._begin(files)
        self._limits.start()
        inside = self._place.first_pid if isinstance(self._place, Container) else None
        has_cgroup = bool(self._place.cgroup)
        self._reports.send(event="started", at=time.time(), pid=os.getpid(), container=inside, cgroup=has_cgroup)

    def _begin(self, files: dict[int, int]) -> None:
        try:
            if self._streams.copies.are_one and not self._task["container"] and files[1] != files[2]:
                os.dup2(files[1], files[2], inheritable=False)  # only one pipe keeps their order
            if self._task["input"] and 0 not in files:
                files[0] = task_files.open_input(self._task["input"])
            self._command, self._children = self._place.start(files), True
        finally:
            for fd in set(files.values()):
                os.close(fd)
        if self._counted_from == NEVER:
            self._counted_from = time.monotonic()
            self._paused_at = self._paused_at and self._counted_from
        self._count_time()
        if self._paused_at is not None:
            self._place.freeze()

    def _become(self, account: Account) -> None:
        task, uid = self._task, account["uid"]
        self._log.open()
        self._reports.open_record()
        if task["cgroup"] and task["memory"]:
            cgroups.hand_over(os.path.dirname(task["cgroup"]), task["memory"], uid, account["gid"])
        accounts.become(account)
        self._has_jobs_rights = True
        self._reports.job_uid = None if (task["volumes"] or task["shelf_mounts"]) and uid == _UNMAPPED else uid
        if leftovers.has_scratch(task) and not os.access(account["folder"], os.X_OK):
            raise NotStarted(
                f"the account {account['name']} cannot reach {account['folder']}. "
                "An admin can move CORRAL_HOME, or scratch in corral.yaml, to where every account may pass"
            )

    def _not_started(self, failure: NotStarted) -> None:
        if self._cause == "exited":
            self._cause = failure.cause
            self._detail = f"init container {self._init}: {failure.detail}" if self._init else failure.detail
            self._streams.say(f"corral: {self._detail}\n".encode(errors="backslashreplace"))
        if failure.code:  # as from a shell
            self._command_ended(failure.code)
        else:
            self._end(self._cause, grace=0)
        self._reap()

    def _wait_for(self, fd: int) -> None:
        """Take orders until the descriptor can be read."""
        while self._kill_at == NEVER:
            if fd in select.select([fd, self._poll.fileno()], [], [])[0]:
                return
            self._wait_and_handle()
        raise NotStarted("it was told to end")

    def _wait_and_handle(self) -> None:
        self._streams.listen()
        due = min(self._kill_at, self._warn_at if self._paused_at is None else NEVER) - time.monotonic()
        if self._keeping.until < NEVER and self._kill_at == NEVER:  # the machine may sleep, so look at the clock often
            due = min(due, self._keeping.until - time.time(), 60)
        if self._task["container"] and self._code is not None and (not self._stays or self._kill_at < NEVER):
            self._place.let_go(if_empty=True)
            due = min(due, RETRY)
        if self._init and self._command and self._kill_at == NEVER:
            self._limits.look()
            due = min(due, MEMORY_PERIOD)
        for fd, _ in self._poll.poll(min(max(0, due), RETRY if self._log.stalled else 86400)):
            if fd in self._streams.outputs:
                self._streams.copy(fd)
            elif fd == self._signals:
                if set(os.read(fd, 4096)) - {signal.SIGCHLD}:
                    self._shut_down()
                self._reap()
            elif fd in self._reports.links:
                self._take_orders(self._reports.links[fd])
            elif fd == self._reports.listener.fileno():
                with suppress(OSError):
                    self._poll.register(self._reports.accept(), select.EPOLLIN)
        self._log.flush()
        self._keep_limits()
        self._keep_deadlines()
        self._visits.announce(self._log.written)

    def _shut_down(self) -> None:
        """A shutdown signals the command too, so an exit that is not yet reaped is no success."""
        if self._cause == "exited" and self._code is None:
            self._cause, self._detail = "lost", _SHUTDOWN
        self._end("lost", _SHUTDOWN)

    def _reap(self) -> None:
        try:
            while (child := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, usage = child
                if not self._task["container"] and self._code is None:
                    self._peak = max(self._peak, usage.ru_maxrss * 1024)
                if pid == self._command and self._code is None:
                    self._command_ended(exit_code(status))
                self._visits.ended(pid, exit_code(status))
                if self._place.reaped(pid):
                    self._cut_hold_short("its container was ended")
        except ChildProcessError:
            self._children = False

    def _command_ended(self, code: int) -> None:
        self._code, self._exited_at = code, time.time()
        if self._cause == "exited" and code:
            if self._place.cgroup and cgroups.hit_its_limit(self._place.cgroup):
                self._cause, self._detail, self._peak = "out_of_memory", "limit", self._task["memory"] or 0
            elif code == 128 + signal.SIGKILL and tree.oom_kills() > self._oom_kills:
                self._cause = "out_of_memory"
                if self._task["memory"] and self._place.cgroup and not os.path.exists(self._place.cgroup):
                    self._detail, self._peak = "limit", self._task["memory"]  # it took the keeper, and so the evidence
            elif self._place.is_gone():
                self._cause, self._detail = "lost", "its container was ended from outside, as when the engine stops"
            elif self._init:
                self._cause, self._detail = "not_started", f"init container {self._init} exited with {code}"
                self._streams.drain()
                self._streams.say(f"corral: {self._detail}\n".encode())
        if self._kill_at == NEVER:
            may_stay = (self._cause in ("exited", "not_started") or self._keeping.held) and bool(code or not self._init)
            self._stays = may_stay and self._keeping.stays(code, self._exited_at)
            self._warn_at = time.monotonic() + LINGER
            if self._stays:
                self._place.open_up()

    def _take_orders(self, link: socket.socket) -> None:
        orders, files = self._reports.orders(link)
        for order, _, value in (order.partition(b":") for order in orders):
            if order == b"stop":
                self._end("stopped")
            elif order == b"pause" and self._paused_at is None and self._kill_at == NEVER:
                self._paused_at = time.monotonic()
                self._place.freeze()
            elif order == b"resume":
                self._resume()
            elif order == b"keep":
                self._hold(float(value))
            elif order == b"limit":
                self._time_limit = float(value) or NEVER
                self._count_time()
            elif order == b"warn":
                end = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(float(value)))
                self._streams.say(f"corral: This job reaches its time limit at {end}. Save your work.\n".encode())
            elif order == b"signal":
                self._place.signal(signal.Signals(int(float(value))))
            elif order == b"visit" and len(files) == 4:
                self._visits.begin(link, files, bool(self._command or self._stays) and self._kill_at == NEVER)
                self._children = True
                self._reap()
            elif order == b"terminate" and self._kill_at == NEVER:
                self._visits.terminate(link)
            elif order == b"attach":
                self._visits.attach(link, self._streams.input)
            elif order == b"listen":
                self._visits.listen(link, int(value))
            elif order == b"end-input":
                self._streams.end_input()
        for fd in files:
            os.close(fd)
        if link.fileno() < 0:
            self._visits.disconnected(link)

    def _count_time(self) -> None:
        if self._code is None and self._kill_at == NEVER and not self._keeping.held:
            self._warn_at = self._counted_from + self._time_limit

    def _resume(self) -> None:
        if self._paused_at is not None:
            self._counted_from += time.monotonic() - self._paused_at  # time spent suspended does not count
            self._paused_at = None
            self._count_time()
            self._place.signal(signal.SIGCONT)

    def _hold(self, until: float) -> None:
        """The hold's end takes the place of the time limit."""
        self._resume()
        self._keeping.hold(until)
        if self._code is None:
            self._warn_at = NEVER
        elif self._kept:
            self._say_banner()

    def _cut_hold_short(self, reason: str) -> None:
        if self._stays and self._kill_at == NEVER:
            self._detail, self._cut_short = reason, True
            self._end(self._cause)

    def _say_banner(self) -> None:
        if banner := self._keeping.banner(self._code):
            self._streams.say(banner)

    def _keep_limits(self) -> None:
        cause, self._limits.exceeded = self._limits.exceeded, None
        if cause == "out_of_memory" and (self._stays or self._keeping.held):  # an experiment must not cost the hold
            self._streams.say(
                b"corral: the task went over its memory, so its processes were killed. The hold goes on\n"
            )
            self._place.signal(signal.SIGKILL)
        elif cause:
            self._cut_hold_short("it went over its scratch disk")
            detail, grace = ("limit", 0) if cause == "out_of_memory" else (self._limits.detail, BRIEF_GRACE)
            self._end(cause, detail, grace)

    def _keep_deadlines(self) -> None:
        now = time.monotonic()
        is_quiet = now >= self._warn_at or not self._streams.outputs
        if self._stays and not self._kept and self._kill_at == NEVER and is_quiet:
            self._kept, self._warn_at = True, NEVER
            self._streams.drain()
            self._say_banner()
            self._report("kept", self._exited_at)
        if now >= self._warn_at and self._paused_at is None:
            self._end("time_limit")
        if time.time() >= self._keeping.until:
            self._end("stopped")
        if now >= self._kill_at:
            self._kill(now)

    def _kill(self, now: float) -> None:
        self._kill_at, self._give_up_at = now + RETRY, min(self._give_up_at, now + ENGINE_PATIENCE)
        if not self._place.signal(signal.SIGKILL):  # waiting would hold the job for ever
            self._streams.say(b"corral: some processes run under another account and cannot be ended\n")
            self._children = False
        if self._code is not None or not self._command or now >= self._give_up_at:
            self._place.let_go()
        if now >= self._give_up_at:
            tree.send(signal.SIGKILL)

    def _end(self, cause: str, detail: str = "", grace: float = NEVER) -> None:
        """Warn all processes now, and kill them after the grace. A command that has already exited keeps its cause."""
        self._reap()
        gives_up_output = cause == "stopped" and self._log.stalled
        has_more_to_run = self._init and cause != "time_limit"  # which also ends what a command has left behind
        if self._cause == "exited" and (self._code is None or gives_up_output or has_more_to_run):
            self._cause, self._detail = cause, detail
        grace = min(grace, self._gang["stop_grace"], BRIEF_GRACE if self._stays or self._keeping.held else NEVER)
        if self._kill_at == NEVER:
            self._warn_at, self._paused_at = NEVER, None
            if grace:
                self._visits.hang_up_all()
                self._place.signal(signal.SIGTERM, *[signal.SIGHUP] * bool(self._gang["window"]), signal.SIGCONT)
        self._kill_at = min(self._kill_at, time.monotonic() + grace)

    def _report(self, event: str, at: float) -> None:
        watched = self._limits.memory if self._detail == "limit" and not self._place.cgroup else 0
        self._reports.send(
            event=event,
            at=at,
            cause=self._cause,
            code=self._code,
            detail=self._detail,
            peak=watched or max(self._peak, self._limits.memory) or None,
            disk=self._limits.disk or None,
            # A mount point in a shelf cannot be removed from inside the task's namespace.
            untidy=bool(self._task["shelves"]) and leftovers.remain(self._task["scratch"]),
        )


def _not_set_up(error: OSError) -> NotStarted:
    return NotStarted(f"{error.filename or 'it could not be set up'}: {error.strerror}")
