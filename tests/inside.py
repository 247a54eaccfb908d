"""For tests of getting into a task: a job to enter, a terminal to do it from, and a tree of awkward files."""

import os
import select
import shutil
import socket
import stat
import subprocess
import termios
import time

from tests.harness import CORRAL, need

ODD_NAMES = ["two words", "-rf", "-", "*", "it's", 'a"b', "$(touch bad)", "a\nb", "end\n", "back\\new", "é", "%s%b"]
ODD_NAMES += [os.fsdecode(b"\xff\x81\x88"), "..dots", ".hidden", "n" * 200]

BARE = {"PATH": os.defpath}  # as under an editor, which knows nothing of Corral

# Answers only after the end of the input, so a connection that cannot be half closed gets nothing.
REVERSER = """
import os, socketserver
class Reverse(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.rfile.read()[::-1])
socketserver.TCPServer.request_queue_size = 128
server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Reverse)
print(server.server_address[1], file=open("port", "w"), flush=True)
server.serve_forever()
"""


def openssh(site, program, *words, check=True, **options):
    if not (config := site.folder / "config").exists():
        config.write_text(site.out("ssh", "--config"))
    flags = ["-e", f"ssh -F {config}"] if program == "rsync" else ["-F", config]
    options = {"env": BARE, "cwd": site.folder, "capture_output": True, "timeout": 120, "input": b""} | options
    done = subprocess.run([shutil.which(program), *flags, *words], **options)
    assert not check or (done.returncode, done.stderr) == (0, b"")
    return done


def exchange(port, data):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as link, link.makefile("rb") as answer:
        link.sendall(data)
        link.shutdown(socket.SHUT_WR)
        return answer.read()


def idle_job(site, tools="coreutils"):
    """A job in a folder of its own, which is returned too. With busybox, its PATH holds nothing else."""
    (folder := site.folder / "task").mkdir()
    path = os.environ["PATH"]
    if tools == "busybox":
        need("busybox")
        (path := site.folder / "applets").mkdir()
        for name in subprocess.check_output(["busybox", "--list"], text=True).split():
            (path / name).symlink_to(shutil.which("busybox"))
    environment = {"PATH": str(path), "SHELL": shutil.which("sh", path=path), "HOME": str(folder), "MARK": "inside"}
    job = site.client.submit(["sleep", "600"], folder=folder, environment=environment)
    site.reaches(job, "running")
    return job.ref, folder


def through_url(site):
    token = site.out("server", "token").strip()
    return site.env | {"CORRAL_HOME": "/nonexistent", "CORRAL_URL": site.client.server().url, "CORRAL_TOKEN": token}


def plant_tree(root, links=True):
    (root / "deep/er").mkdir(parents=True)
    (root / "empty").mkdir(0o750)
    for name in ODD_NAMES:
        (root / name).write_bytes(os.fsencode(name))
    (root / "deep/er/bytes").write_bytes(bytes(range(256)) * 40_001)
    (root / "nothing").touch()
    for name, mode in (("script", 0o755), ("read-only", 0o444), ("private", 0o600)):
        (root / name).write_text(name)
        (root / name).chmod(mode)
        os.utime(root / name, (10**9, 10**9))
    if links:
        for name, target in (("link", "script"), ("dangling", "/no/where"), ("up", ".."), ("deep/to", "er")):
            (root / name).symlink_to(target)
    return root


def snapshot(root):
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (os.path.join(folder, name) for name in folders + files):
            status, content = os.lstat(path), None
            if stat.S_ISLNK(status.st_mode):
                content = os.readlink(path)
            elif stat.S_ISREG(status.st_mode):
                with open(path, "rb") as file:
                    content = (hash(file.read()), int(status.st_mtime))
            found[os.path.relpath(path, root)] = (stat.filemode(status.st_mode), content)
    return found


class Pty:
    """A program on a terminal of its own, 30 rows by 90 columns."""

    def __init__(self, site, *words, program=CORRAL, env=None):
        self._ours, self._theirs = os.openpty()
        self.resize(30, 90)
        self._modes, self.seen, self._looked = termios.tcgetattr(self._ours), "", 0
        env = (env or site.env) | {"TERM": "xterm", "SHELL": "/bin/sh", "PS1": "$ "}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._theirs)
        self.process = subprocess.Popen(["setsid", "--ctty", program, *words], env=env, cwd=site.folder, **streams)

    def type(self, text):
        os.write(self._ours, text.encode())

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._ours, (rows, columns))

    def shows(self, text):
        """Waits for it in what has come since the last find."""
        deadline = time.monotonic() + 60
        while (at := self.seen.find(text, self._looked)) < 0:
            assert select.select([self._ours], [], [], max(0, deadline - time.monotonic()))[0], self.seen
            self.seen += os.read(self._ours, 65536).decode(errors="replace")
        self._looked = at + len(text)

    def answers(self, line, text):
        self.type(line + "\n")
        self.shows(text)

    @property
    def restored(self):
        return termios.tcgetattr(self._ours) == self._modes

    def exit_code(self):
        return self.process.wait(60)

    def hang_up(self):
        os.close(self._ours)
        self._ours = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        for fd in filter(None, (self._ours, self._theirs)):
            os.close(fd)


def use_as_a_terminal(pty):
    """Size changes, Ctrl-C, job control and the exit code, in a shell."""
    pty.answers("echo $TERM $(stty size)", "xterm 30 90")
    pty.type("until [ \"$(stty size)\" = '41 132' ]; do sleep 0.02; done; echo resized$((1+1))\n")
    pty.resize(41, 132)
    pty.shows("resized2")
    waiter = "sh -c 'echo waiting$((1+1)); exec sleep 600'"
    pty.answers(waiter, "waiting2")
    pty.type("\x03")
    pty.shows("^C")
    pty.answers("echo code $?", "code 130")
    pty.answers(waiter, "waiting2")
    pty.type("\x1a")
    pty.shows("Stopped")
    pty.answers("kill -9 %1; fg; echo back$((1+1))", "back2")
    pty.type("exit 7\n")
    assert (pty.exit_code(), pty.restored) == (7, True)
