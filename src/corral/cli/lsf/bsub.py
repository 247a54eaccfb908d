"""`bsub`. The server reads the options and the script."""

from __future__ import annotations

import os
import sys
import time

from corral.cli.terminal import connect, say, write
from corral.client import CorralError, Refused
from corral.client.submission import read_input

TYPE_CHECKING = False
if TYPE_CHECKING:
    from corral.client import Client
    from corral.wire.replies import Job, LsfSubmitted

NEVER_STARTED = 126
_UNIT_HINT = ' If a tool has counted memory in KB, let it find lsf.conf first: eval "$(corral lsf env)".'


def bsub(words: list[str]) -> int:
    """bsub [OPTIONS] COMMAND [ARGUMENT]... | bsub [OPTIONS] SCRIPT | bsub [OPTIONS] < SCRIPT

    -J NAME[INDICES]%LIMIT   -q QUEUE   -P PROJECT   -g GROUP   -sp PRIORITY
    -n SLOTS   -gpu "num=N"   -R "span[...] rusage[...] select[...]"   -M MEMORY   -W [HOURS:]MINUTES   -m HOSTS   -x
    -o FILE   -oo FILE   -e FILE   -eo FILE   -i FILE   -cwd FOLDER   -env VARIABLES   -L SHELL   -E COMMAND
    -w CONDITION   -b TIME   -H   -r   -B   -N   -u ADDRESS
    -K waits for the job. -I joins it to this shell, and -Ip and -Is give it a terminal.
    """
    client = connect()
    try:
        submitted = _send(client, words)
    except Refused as refusal:
        in_kilobytes = "Gi of memory" in str(refusal) or "Ti of memory" in str(refusal)
        hint = _UNIT_HINT * (in_kilobytes and "LSF_ENVDIR" not in os.environ)
        gap = " " if f"{refusal}{hint}".endswith((".", "?")) else "\n"  # it may end in a command to copy
        raise Refused(f"{refusal}{hint}{gap}Job not submitted.") from None
    if (job := submitted.job) is None:
        raise CorralError("The server asks for the script again. Job not submitted.")
    if submitted.interactive or submitted.terminal:
        return _accompany(client, job, submitted)
    _announce(job, submitted)
    return _wait(client, job) if submitted.waits else 0


def _send(client: Client, words: list[str]) -> LsfSubmitted:
    window = _window()
    answer = client.bsub(words, window=window)
    if answer.wants is None:
        return answer
    if answer.wants == "-":
        return client.bsub(words, _typed() if os.isatty(0) else read_input("-"), window=window)
    script = _text_of(answer.wants)
    return client.bsub(words, script, is_command=script is None, window=window)


def _window() -> tuple[int, int] | None:
    size = next((os.get_terminal_size(fd) for fd in (0, 1, 2) if os.isatty(fd)), None)
    return (size.lines, size.columns) if size and all(size) else None


def _typed() -> bytes:
    script = b""
    while os.write(2, b"bsub> ") and (line := os.read(0, 65536)):
        script += line
    os.write(2, b"\n")
    return script


def _text_of(path: str) -> bytes | None:
    try:
        content = read_input(path) if os.path.isfile(path) else None
    except Refused:
        return None
    is_wide = content is not None and content.startswith((b"\xff\xfe", b"\xfe\xff"))  # UTF-16, as Windows saves it
    return None if content is None or (b"\0" in content and not is_wide) else content


def _announce(job: Job, submitted: LsfSubmitted) -> None:
    for warning in submitted.warnings:
        say(f"Warning: {warning}")
    if "BSUB_QUIET" not in os.environ:
        queue = f"{'' if submitted.named_queue else 'default '}queue <{job.queue}>"
        stream = sys.stderr if "BSUB_STDERR" in os.environ else sys.stdout
        print(f"Job <{job.id}> is submitted to {queue}.", file=stream, flush=True)
    if submitted.waits or submitted.interactive or submitted.terminal:
        _remark("Waiting for dispatch ...")


def _remark(text: str) -> None:
    if "BSUB_QUIET" not in os.environ:
        say(f"<<{text}>>")


def _wait(client: Client, job: Job) -> int:
    started = list[str]()

    def note_start(current: Job) -> None:
        if current.hosts and not started:
            started.extend(current.hosts)
            _remark(f"Starting on {started[0]}")

    note_start(ended := client.wait(job, on_status=note_start))
    _remark("Job is finished")
    return 0 if ended.state == "succeeded" else ended.exit_code or (1 if ended.started_at else NEVER_STARTED)


def _accompany(client: Client, job: Job, submitted: LsfSubmitted) -> int:
    from corral.cli import attaching
    from corral.cli.submitting import _StopOnInterrupt

    def note_start() -> None:
        if hosts := client.job(job).hosts:
            _remark(f"Starting on {next(iter(hosts))}")

    (interrupt := _StopOnInterrupt(client)).aim_at(job)
    _announce(job, submitted)
    if submitted.terminal and not os.isatty(0):
        _end_input_as_typed()
    code = attaching.accompany(client, job, True, submitted.terminal, note_start)
    interrupt.see_through()
    return 130 if interrupt.happened else code


def _end_input_as_typed() -> None:
    """Piped input has an end, and a terminal only Ctrl-D. That is repeated, since a shell drops one typed ahead."""
    import threading
    from contextlib import suppress

    def feed() -> None:
        with suppress(OSError):
            while data := os.read(source, 65536):
                write(writing, data)
        while True:
            write(writing, b"\x04")
            time.sleep(1)

    source, (reading, writing) = os.dup(0), os.pipe()
    os.dup2(reading, 0)
    threading.Thread(target=feed, daemon=True).start()
