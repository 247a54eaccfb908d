"""`corral ls`, `corral show` and `corral why`."""

import argparse
import gc
import shlex
import sys
from functools import partial

from corral.cli.parsing import Command, whole_number
from corral.cli.phrases import describe_hold, describe_request, describe_why, elapsed, in_size, local_time
from corral.cli.tables import print_facts, print_json, print_lines, print_table
from corral.cli.terminal import array_counts, connect, say
from corral.client import Refused
from corral.model.errors import did_you_mean, quoted
from corral.wire.replies import STATES, Code, Job, JobDetail

GLANCE = 60  # the most rows that a terminal gets unasked: the newest, and among them those that hold resources
MOST_RESTARTS = 10  # tasks whose restarts `show` tells of
_ACTIVE = ("starting", "running", "suspended", "debugging", "stopping")


def _ls(args: argparse.Namespace) -> int:
    gc.disable()  # a long list is many objects and no cycles
    client = connect()
    if args.job is not None and (whole := client.job(args.job)).array is None:
        raise Refused(f"Job {whole.ref} is not an array. To see it: corral show {shlex.quote(whole.ref)}")
    user = client.server().user if args.mine else args.user
    listing = partial(client.jobs, all=args.all, array=args.job, user=user)
    is_glance = sys.stdout.isatty() and not (args.json or args.all or args.limit)
    jobs = listing(states=args.state, limit=GLANCE + 1 if is_glance else args.limit)
    if is_cut := is_glance and len(jobs) > GLANCE:
        active = [state for state in _ACTIVE if state in (args.state or STATES)]
        first = {job.ref: job for job in (listing(states=active, limit=GLANCE // 2) if active else ())}
        rest = [job for job in jobs if job.ref not in first][len(first) - GLANCE :]
        jobs = sorted([*first.values(), *rest], key=lambda job: (job.id, job.array_index or 0))
    if args.json:
        print_json([job.to_json() for job in jobs])
    elif jobs:
        users = {job.user for job in jobs}
        shared = len(users) > 1 or (user is None and users != {client.server().user})
        print_table(
            ["JOB", "NAME", *["USER"] * shared, "QUEUE", "STATE", "GPUS", "TIME", "AGE", "NOTE"],
            [
                [
                    job.ref,
                    job.name,
                    *[job.user] * shared,
                    job.queue,
                    job.state,
                    job.gpus,
                    elapsed(job.started_at, job.ended_at),
                    elapsed(job.submitted_at),
                    _note(job),
                ]
                for job in jobs
            ],
        )
        if is_cut:
            say("There are more. Choose with --mine, --state or --limit N, or see all with: corral ls | less")
    else:
        say("No job matches." if args.state or args.job or user else "No jobs. Try: corral run -- echo hello")
    return 0


def _note(job: Job) -> str:
    if job.reason:
        return job.reason.brief
    if job.array:
        return array_counts(job)
    if job.diagnosis:
        cause = [] if job.diagnosis.code == "user_error" else [job.diagnosis.code.replace("_", " ")]
        held = [describe_hold(job.user, job.hold)] if job.hold else []
        return ", ".join([f"exit {job.exit_code}"] * (job.exit_code is not None) + cause + held)
    return f"attempt {job.attempt}" if job.attempt > 1 else ""


def _states(text: str) -> list[str]:
    states = text.lower().split(",")
    for state in states:
        if state not in STATES:
            known = ", ".join(STATES)
            raise argparse.ArgumentTypeError(
                f"{quoted(state)} is no state.{did_you_mean(state, STATES)} There are {known}"
            )
    return states


def _declare_ls(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", metavar="ARRAY", nargs="?", help="list this array's elements that have started")
    parser.add_argument("-a", "--all", action="store_true", help="also jobs that ended over a day ago")
    parser.add_argument(
        "--state", metavar="S", type=_states, action="extend", default=[], help="such as running,pending"
    )
    whose = parser.add_mutually_exclusive_group()
    whose.add_argument("--mine", action="store_true", help="only your own")
    whose.add_argument("--user", metavar="NAME", help="only this user's")
    parser.add_argument("--limit", metavar="N", type=whole_number(1), help="only the newest N")
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def _show(args: argparse.Namespace) -> int:
    client = connect()
    if args.source:
        if (text := client.source(args.job).text) is None:
            raise Refused(f"Job {args.job} was submitted as a command, not as a file.")
        sys.stdout.write(text)
    elif args.json:
        print_json(client.job(args.job).to_json())
    else:
        _print_job(client.job(args.job))
    return 0


def _code(code: Code) -> str:
    return f"the upload {code.snapshot[:12]}" if code.snapshot else " at ".join(filter(None, [code.git, code.revision]))


def _print_job(job: JobDetail) -> None:
    print_facts(
        [
            ("Job", f"{job.ref} ({job.name})"),
            ("State", job.state + (f" with exit code {job.exit_code}" if job.exit_code else "")),
            ("Waits", job.reason.message if job.reason else ""),
            ("Warning", "\n".join(job.warnings or ())),
            ("Cause", job.diagnosis.message if job.diagnosis else ""),
            ("Evidence", (job.diagnosis and job.diagnosis.evidence) or ""),
            ("Advice", job.diagnosis.advice if job.diagnosis else ""),
            ("Kept until", local_time(job.hold.until) if job.hold else ""),
            ("Get in", f"corral exec -it {shlex.quote(job.ref)}" if job.hold else ""),
            ("Array", f"{job.array.indices}: {array_counts(job)}" if job.array else ""),
            ("User", job.user),
            ("Queue", job.queue + (f", priority {job.priority}" if job.priority else "")),
            ("Project", job.project or ""),
            ("Asks for", describe_request(job)),
            ("Ask less", "\n".join(one.message for one in job.suggestions or ())),
            ("Retries", str(job.retries or "")),
            ("After", ", ".join(job.after)),
            ("Submitted", local_time(job.submitted_at)),
            ("Started", local_time(job.started_at)),
            ("Ended", local_time(job.ended_at)),
            ("Folder", job.folder),
            ("Code", _code(job.code) if job.code else ""),
            ("Volumes", ", ".join(dict.fromkeys(mount for role in job.roles for mount in role.volumes or ()))),
            ("Image", ", ".join(dict.fromkeys(role.image for role in job.roles if role.image))),
            ("Mounts", ", ".join(dict.fromkeys(mount for role in job.roles for mount in role.mounts))),
            *(
                (f"Runs ({role.name})" if len(job.roles) > 1 else "Runs", role.script or shlex.join(role.command))
                for role in job.roles
            ),
        ]
    )
    if job.attempts:
        print()
        print_table(
            ["TASK", "STATE", "NODE", "GPUS", "EXIT", "TIME", "PORTS"],
            [
                [
                    f"{task.role}.{task.index}",
                    task.state,
                    task.node,
                    ",".join(map(str, task.gpus)),
                    task.exit_code,
                    elapsed(task.started_at, task.ended_at),
                    " ".join(f"{name}={','.join(map(str, ports))}" for name, ports in task.ports.items()),
                ]
                for task in job.tasks
            ],
        )
        print_lines(_restarts(job))
    if any(attempt.ended_at or attempt.diagnosis for attempt in job.attempts):
        print()
        print_table(
            ["ATTEMPT", "STATE", "EXIT", "NODE", "STARTED", "TIME", "PEAK", "NOTE"],
            [
                [
                    attempt.number,
                    attempt.state,
                    attempt.exit_code,
                    ",".join(attempt.nodes[:3]) + f",+{len(attempt.nodes) - 3}" * (len(attempt.nodes) > 3),
                    local_time(attempt.started_at),
                    elapsed(attempt.started_at, attempt.ended_at),
                    in_size(attempt.peak_memory_mb)
                    + f", disk {in_size(attempt.peak_disk_mb)}" * bool(attempt.peak_disk_mb),
                    attempt.diagnosis and attempt.diagnosis.message + " No retry was used." * attempt.excused,
                ]
                for attempt in job.attempts
            ],
        )


def _restarts(job: JobDetail) -> list[str]:
    """Outside a gang a task runs again within its attempt, so the table of attempts does not tell of it."""
    tasks = [task for task in job.tasks if task.restarts]
    lines = [
        f"Task {task.role}.{task.index} was restarted {'once' if task.restarts == 1 else f'{task.restarts:,} times'}."
        + (f" Its previous run's end: {task.restarted_after.replace('_', ' ')}." if task.restarted_after else "")
        for task in tasks[:MOST_RESTARTS]
    ]
    if len(tasks) > MOST_RESTARTS:
        lines.append(f"So were {len(tasks) - MOST_RESTARTS:,} more. --json has them all.")
    return ["", *lines] if lines else []


def _declare_show(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="a number, 7[3] for an array element, or a unique name")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print a JSON object")
    form.add_argument("--source", action="store_true", help="print the file that was submitted")


def _why(args: argparse.Namespace) -> int:
    why = connect().why(args.job)
    if args.json:
        print_json(why.to_json())
    else:
        print_lines(describe_why(why))
    return 0


def _declare_why(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="for an array, it is about the next element")
    parser.add_argument("--json", action="store_true", help="print a JSON object")


LS = Command(_ls, _declare_ls, "\n    corral ls\n    corral ls --all --state failed --limit 10\n    corral ls 9")
SHOW = Command(_show, _declare_show, "\n    corral show 7\n    corral show resnet --json")
WHY = Command(_why, _declare_why, "\n    corral why 7\n    corral why 7 --json")
