"""The wrapper under real shells, each in namespaces of its own, as in a container."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from corral.backends.kubernetes import wrapper
from corral.backends.kubernetes.wrapper import GaveUp, Kept, Wrapping
from corral.backends.protocol import Keep
from tests.harness import gate, need, until
from tests.nodes.sandboxes import ACCOUNT, NSENTER, PATH

KEEP = Keep(3600, True, False, "")


class Pod:
    def __init__(self, folder, shell):
        self.folder, self._shell, self.process = folder, shutil.which(shell), None

    def start(self, *command, patience=None, keep=None, grace=60, env=None, terminal=None):
        paths = {name: str(self.folder / name) for name in ("orders", "last_words")}
        program = Wrapping("MARK", patience, grace, keep, bool(terminal), scratch=str(self.folder), **paths).program
        env = {"PATH": PATH, wrapper.PROGRAM: program, wrapper.COMMAND: shlex.join(command), **(env or {})}
        # Process 1 stands in for the pause container, and has other mounts.
        words = ["bwrap", "--unshare-user", "--unshare-pid", "--die-with-parent", "--cap-add", "CAP_SYS_ADMIN"]
        words += ["--uid", "0", "--dev-bind", "/", "/", "--proc", "/proc"]
        words += ["--ro-bind", self._shell, os.path.realpath("/bin/sh")] * ("busybox" in self._shell)
        with open(self.folder / "out", "w") as out, open(self.folder / "err", "w") as err:
            files = {"stdin": subprocess.PIPE, "stdout": out, "stderr": err}
            files = dict.fromkeys(files, terminal) if terminal else files
            words += ["setsid", "--ctty"] * bool(terminal)
            words += ["unshare", "--mount", *wrapper.ENTRY]
            self.process = subprocess.Popen(words, env=env, cwd=self.folder, **files, **ACCOUNT)
        return self

    @property
    def wrapper(self):
        def find():
            inside = psutil.Process(self.process.pid).children(recursive=True)
            return next((one for one in inside if one.cmdline() == list(wrapper.ENTRY)), None)

        return until(find)

    def enter(self, command):
        target = ["--target", str(self.wrapper.pid), "--user", "--mount", "--pid", "--wd", "--preserve-credentials"]
        return subprocess.run([NSENTER, *target, *command], check=True, capture_output=True, text=True, **ACCOUNT)

    def order(self, go=True, until=None):
        (self.folder / "next").write_text(wrapper.orders(go, until))
        (self.folder / "next").rename(self.folder / "orders")

    def read(self, name):
        return path.read_text() if (path := self.folder / name).exists() else ""

    def prints(self, text):
        until(lambda: text in self.read("out"))

    def word(self):
        line = until(lambda: self.read("err").partition("\nMARK")[2])
        word = wrapper.read_word(line.encode())
        assert wrapper.read_word(self.read("last_words").encode()) == word
        return word

    def code(self):
        return self.process.wait(30)


@pytest.fixture(params=["dash", "busybox"])
def pod(request):
    for program in (request.param, "bwrap"):
        if not shutil.which(program):
            need(program)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        yield (one := Pod(Path(folder), request.param))
        one.process.kill()
        one.process.communicate()


def test_the_command_waits_for_go_and_gets_its_words_its_input_and_its_folder(pod):
    pod.order(go=False)
    script = 'printf "[%s]" "$@" "$PWD" "$(cat)" "${CORRAL_WRAPPER-}"; echo oh >&2; exit 7'
    folder = f"{pod.folder}/sub dir"
    pod.start("sh", "-c", script, "sh", "a 'b'\n$HOME", "", patience=60, env={wrapper.WORKDIR: folder})
    until(pod.wrapper.children)
    assert pod.read("out") == ""
    pod.order()
    pod.process.communicate(b"typed")
    assert (pod.code(), pod.read("out"), pod.read("err")) == (7, f"[a 'b'\n$HOME][][{folder}][typed][]", "oh\n")


def test_without_a_go_it_gives_up(pod):
    pod.start("echo", "ran", patience=-1)
    assert (pod.code(), pod.word(), pod.read("out")) == (125, GaveUp(), "")


def test_the_command_ignores_no_signal_and_has_no_stray_descriptor(pod):
    pod.start("sh", "-c", "grep SigIgn /proc/self/status; ls /proc/self/fd; kill -SEGV $$")
    assert (pod.code(), pod.read("err")) == (139, "")
    _, ignored, *descriptors = pod.read("out").split()
    assert (int(ignored, 16) & 0xFFFF, descriptors) == (0, ["0", "1", "2", "3"])  # the last is that of ls


def test_term_reaches_every_process_and_each_may_finish(pod):
    child = f"trap 'echo heard; {gate('saved')}; echo saved; exit' TERM; echo ready; while :; do sleep 0.05; done"
    pod.start("sh", "-c", 'setsid sh -c "$0" & wait', child, keep=KEEP).prints("ready")
    pod.wrapper.terminate()
    pod.prints("heard")
    (pod.folder / "saved").touch()
    assert (pod.code(), pod.read("out").split()[-1], pod.read("last_words")) == (143, "saved", "")


def test_a_failure_is_kept_until_the_ordered_time_even_after_kill_0(pod):
    pod.order(until=time.time() + 3600)
    pod.start("sh", "-c", "printf open >&2; trap 'exit 3' TERM; kill 0", keep=Keep(0, True, False, ""))
    assert pod.word() == Kept(3, pytest.approx(time.time(), abs=60))
    pod.enter(wrapper.signal_command(signal.SIGKILL))
    assert pod.enter(wrapper.visit_command((), "echo $A", {"A": "a b"})).stdout == "a b\n"
    pod.order(until=time.time() - 1)
    assert pod.code() == 3


def test_a_hold_ends_by_its_own_clock(pod):
    pod.start("no-such-program", keep=Keep(0, True, False, ""))
    assert (pod.code(), pod.word().code) == (127, 127)


def test_a_success_stays_only_for_its_peers(pod):
    assert (pod.start("true", keep=KEEP).code(), pod.read("err")) == (0, "")
    pod.process.communicate()
    assert pod.start("true", keep=Keep(0, True, True, "")).word().code == 0
    pod.wrapper.terminate()
    assert pod.code() == 0


def test_the_end_of_a_peers_hold_ends_a_command_that_still_runs(pod):
    pod.order(until=time.time() - 1)
    assert pod.start("sleep", "600", keep=KEEP).code() == 143


def test_a_signal_reaches_the_command_and_not_the_wrapper(pod):
    pod.start("sh", "-c", "trap 'exit 5' INT; echo ready; while :; do sleep 0.05; done").prints("ready")
    pod.enter(wrapper.signal_command(signal.SIGSTOP))
    assert pod.wrapper.status() != psutil.STATUS_STOPPED
    inside = psutil.Process(pod.process.pid).children(recursive=True)
    command = next(one for one in inside if one.cmdline()[:1] == ["sh"])
    until(lambda: command.status() == psutil.STATUS_STOPPED)
    pod.enter(wrapper.signal_command(signal.SIGINT, signal.SIGCONT))
    assert pod.code() == 5


def test_ctrl_c_on_a_terminal_is_the_commands_alone(pod):
    ours, theirs = os.openpty()
    with open(ours, "wb", buffering=0) as keys, open(theirs, "rb"):
        script = "trap 'read word; exit $word' INT; touch ready; while :; do sleep 0.05; done"
        pod.start("sh", "-c", script, terminal=theirs)
        until((pod.folder / "ready").exists)
        keys.write(b"\x03" + b"6\n")
        assert pod.code() == 6


@pytest.mark.parametrize("line", [b"", b"kept", b"kept x 1", b"kept 1 2 3", b"Error: gave-up", b"\xff"])
def test_anything_else_is_no_word(line):
    assert wrapper.read_word(line) is None
