"""What the portal's job list costs with 100,000 jobs, against 100. Exits with 1 if a target is missed.

    python benchmarks/portal.py [--jobs N] [--rounds N]

Two servers run side by side, each on a database that is filled directly, and take turns.
"""

import argparse
import http.client
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from corral import Client
from corral.model import lifecycle
from corral.model.job import Attempt, Cause, Exit, Outcome, State
from corral.model.spec import JobSpec, Origin, Role
from corral.store.database import open_database
from corral.store.writer import Changes, Receipt, Writer
from corral.wire.home import Home

CORRAL = str(Path(sys.executable).with_name("corral"))
SMALL, UNFINISHED, TARGET = 100, 30, 2
USERS = {f"user{number}": 1 / number for number in range(1, 41)}  # with their shares of the jobs
QUEUES = {"normal": 70, "short": 25, "large": 5}
ENDINGS = {State.SUCCEEDED: 75, State.FAILED: 20, State.STOPPED: 5}
SETTINGS = """
nodes: [{name: a, cpus: 8, memory: 64Gi, gpus: 8}]
queues: {normal: {default: true}, short: {}, large: {}}
"""
ORIGIN = Origin("/home/user", {f"VARIABLE_{number}": "x" * 40 for number in range(30)})
EPOCH = 1.7e9


def views(size):
    """Each with whether the target holds for it."""
    deep = size // 3
    yield from (
        (name, query, True)
        for name, query in {
            "the newest": "",
            "mine": "user=user1",
            "a user with no jobs": "user=nobody",
            "a small queue": "queue=large",
            "failed": "state=failed",
            "unfinished": "state=unfinished",
            "mine, unfinished": "user=user1&state=unfinished",
            "a rare user, queue and state": "user=user40&queue=large&state=stopped",
            "a deep page": f"after={deep}",
            "a deep page of mine, failed": f"user=user1&state=failed&after={deep}",
            "the oldest": "order=asc",
            "by user": "sort=user&order=asc",
            "by user, a deep page": f"sort=user&order=asc&after={deep}_user2",
            "by user, stopped": "sort=user&order=asc&state=stopped",
            "by queue, unfinished": "sort=queue&state=unfinished",
            "by end": "sort=ended",
            "by end, a deep page": f"sort=ended&after={deep}_{EPOCH + 60 * deep}",
            "by end, a rare user": "sort=ended&user=user40",
            "by end, mine, failed": "sort=ended&user=user1&state=failed",
            "by end, a middling user, failed": "sort=ended&user=user8&state=failed",
            "a search with many matches": "q=train",
        }.items()
    )
    yield "a search with no match", "q=zebra", False


def job(number, size, chance):
    user, queue, state = (chance.choices(list(one), one.values())[0] for one in (USERS, QUEUES, ENDINGS))
    role, at = Role(command=("python", "train.py"), gpus=1), EPOCH + 60 * number
    spec = JobSpec((role,), f"train-{number}", queue, time_limit=3600, start_held=number > size - UNFINISHED)
    new = lifecycle.submitted(number, spec, user, at)
    if spec.start_held:
        return new
    end, cause = at + chance.uniform(60, 3600), Cause.STOPPED if state is State.STOPPED else Cause.EXITED
    outcome = Outcome(state, Exit(end, cause, int(state is not State.SUCCEEDED)), role.name, 0)
    attempt = Attempt(1, at + 5, end, outcome, nodes=("a",))
    return replace(new, state=state, started_at=at + 5, ended_at=end, outcome=outcome, attempts=(attempt,))


def fill(home, size):
    home.mkdir(mode=0o700)
    (home / "corral.yaml").write_text(SETTINGS)
    engine, chance = open_database(Path(Home(home).database)), random.Random(0)
    with closing(Writer(engine)) as writer:
        for first in range(1, size + 1, 2000):
            numbers = range(first, min(first + 2000, size + 1))
            jobs = [(None, job(number, size, chance)) for number in numbers]
            writer.commit(Changes(jobs, [], dict.fromkeys(numbers, Receipt(ORIGIN)), numbers[-1]))
    engine.dispose()


class Server:
    def __init__(self, home, size):
        fill(home, size)
        self.size = size
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("CORRAL_")}
        self._env["CORRAL_HOME"] = str(home)
        subprocess.run([CORRAL, "server", "start"], env=self._env, check=True, capture_output=True)
        client = Client(home=home)
        client.add_user("user1")
        self._headers = {"Authorization": f"Bearer {client.create_token('bench', user='user1').token}"}
        self._host = urlsplit(client.server().url).netloc

    def page(self, query):
        """Its time, and its number of jobs."""
        with closing(http.client.HTTPConnection(self._host)) as connection:
            start = time.perf_counter()
            connection.request("GET", f"/jobs?{query}", headers=self._headers)
            answer = connection.getresponse()
            text = answer.read()
            assert answer.status == 200, text
            return time.perf_counter() - start, text.count(b'<tr id="job-')

    def close(self):
        subprocess.run([CORRAL, "server", "stop"], env=self._env, capture_output=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=25)
    args, missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        small, large = (
            stack.enter_context(closing(Server(Path(folder, name), size)))
            for name, size in (("small", SMALL), ("large", args.jobs))
        )
        print(f"With {args.jobs:,} jobs, against {SMALL}".ljust(37) + "time  to the list  to the view  rows")
        for (name, query, binds), (_, same, _) in zip(views(large.size), views(SMALL), strict=True):
            rounds = [(large.page(query), small.page(""), small.page(same)) for _ in range(args.rounds)]
            ours, usual, alike = (statistics.median(one[0] for one in side) for side in zip(*rounds, strict=True))
            misses = binds and ours > TARGET * usual
            missed |= misses
            rows = f"{rounds[0][0][1]} and {rounds[0][2][1]}" + "  MISSED" * misses
            print(f"{name:32}{ours * 1000:6.1f} ms{ours / usual:12.2f}x{ours / alike:12.2f}x  {rows}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
