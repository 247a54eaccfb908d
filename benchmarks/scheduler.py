"""How the scheduler's cost grows, and how its policy compares with EASY. Exits with 1 if a target is missed.

python benchmarks/scheduler.py [--redraws N] [TRACE.csv:NODES...]

The traces are replayed on nodes of 8 GPUs. Without any, only the made-up workloads run. One wide job can move a
trace's mean wait by a tenth, so judge a change of policy by `--redraws`, which repeats them with other time limits.
"""

import argparse
import gc
import random
import statistics
import sys
import time
from pathlib import Path

from corral.formats.trace import read_trace
from corral.model.cluster import Node, Policy
from corral.model.indices import IndexSet
from corral.model.resources import Resources
from corral.model.trace import TraceJob
from corral.scheduling.replay import Replay
from corral.scheduling.requests import Needs, Request, RequestId
from corral.scheduling.scheduler import Scheduler, Setup
from corral.scheduling.simulation import figures, simulate

SIZES = [1] * 12 + [2, 2, 4, 4, 8, 8, 16, 64]
USERS = [f"user{n}" for n in range(100)]
HOUR = 3600


def cluster(nodes, policy=Policy.DEFAULT):
    return Setup(tuple(Node(str(number), Resources(8, 64000)) for number in range(nodes)), policy=policy)


def report(name, value, target, detail=""):
    print(f"{name:<46}{value:6.2f} x  target {target:<5}{'MISSED' if value > target else 'ok':<8}{detail}", flush=True)
    return value <= target


def event_cost(waiting, events=2000):
    """The mean cost of a job's end, with the starts that follow and the submits that refill the queue."""
    rng, scheduler, numbers = random.Random(0), Scheduler(cluster(5000)), iter(range(10**9))
    replay = Replay(scheduler, lambda one: one.started_at + one.request.time_limit * rng.uniform(0.25, 1))

    def refill(now, count=waiting):
        while len(scheduler.books.requests) < count:
            gpus, limit = rng.choice(SIZES), rng.choice([1, 2, 4, 8, 12, 24, 48, 168]) * HOUR
            needs = Needs(((Resources(min(gpus, 8), 1000), -(-gpus // 8)),))
            scheduler.submit(
                Request(RequestId(next(numbers)), needs, IndexSet.of([0]), rng.choice(USERS), "", now, limit)
            )

    refill(0, 10_000)  # more than the nodes hold
    replay.plan(0)
    for job in list(scheduler.books.requests)[waiting:]:
        scheduler.withdraw(RequestId(job))
    refill(0)
    replay.plan(0)
    gc.collect()
    gc.freeze()
    start = time.process_time()
    for _ in range(events):
        replay.finish(now := replay.next_end)
        replay.plan(now)
        refill(now)
    return (time.process_time() - start) / events


def made_up_trace(jobs):
    """About 90% of what 80 nodes can do."""
    rng, now = random.Random(0), 0.0
    for number in range(jobs):
        now, run = now + rng.expovariate(1 / 80), rng.expovariate(1 / (2 * HOUR))
        limit = HOUR * (1 + int(run * rng.uniform(1, 4) / HOUR))
        yield TraceJob(str(number), now, run, rng.choice(SIZES), rng.choice(USERS[:10]), "", limit)


def replayed(jobs, nodes, policy=Policy.DEFAULT):
    start = time.process_time()
    schedule = simulate(jobs, cluster(nodes, policy))
    seconds, result = time.process_time() - start, figures(schedule)
    wide = [one.start - one.job.submit for one in schedule.stretches if one.job.gpus >= 8]
    return seconds, (result.mean_wait_s, result.max_wait_s, statistics.fmean(wide or [0]))


def scale():
    few, many = event_cost(1000), event_cost(100_000)
    detail = f"{many * 1000:.2f} ms against {few * 1000:.2f} ms"
    yield report("an event, 100,000 waiting / 1,000 waiting", many / few, 3, detail)
    jobs = list(made_up_trace(50_000))
    short = statistics.fmean(replayed(jobs[start : start + 5000], 80)[0] for start in range(0, len(jobs), 5000))
    long = replayed(jobs, 80)[0]
    yield report("a trace of 50,000 jobs / a tenth of it", long / short, 12, f"{long:.1f} s against {short:.2f} s")


def policy(traces):
    ratios = []
    for path, _, nodes in (trace.rpartition(":") for trace in traces):
        jobs = read_trace(Path(path).read_bytes())
        (_, easy), (seconds, ours) = replayed(jobs, int(nodes), Policy.EASY), replayed(jobs, int(nodes))
        ratios.append([max(1, one) / max(1, other) for one, other in zip(ours, easy, strict=True)])
        waits = ", ".join(
            f"{name} {one:,.0f} / {other:,.0f}"
            for name, one, other in zip(("mean", "longest", "8+ GPUs"), ours, easy, strict=True)
        )
        yield report(f"{Path(path).stem}: longest wait / EASY's", ratios[-1][1], 1.25, f"{waits}; took {seconds:.0f} s")
    if ratios:
        mean, _, wide = map(statistics.geometric_mean, zip(*ratios, strict=True))
        yield report("mean wait / EASY's, geometric mean", mean, 0.6)
        yield report("the same for jobs of 8 or more GPUs", wide, 1)


def with_other_limits(jobs, seed):
    """Each run time times 1 to 4, rounded up to a limit that the trace uses."""
    rng, usual = random.Random(seed), sorted({job.limit for job in jobs if job.limit})
    for job in jobs:
        least = job.run * rng.uniform(1, 4)
        yield job._replace(limit=next((one for one in usual if one >= least), max(usual, default=None)))


def redrawn(traces, draws):
    """Figures without a target: they show how much of the others is chance."""
    means = []
    for path, _, nodes in (trace.rpartition(":") for trace in traces):
        jobs, ratios = read_trace(Path(path).read_bytes()), []
        for seed in range(draws):
            drawn = list(with_other_limits(jobs, seed))
            (_, easy), (_, ours) = replayed(drawn, int(nodes), Policy.EASY), replayed(drawn, int(nodes))
            ratios.append([max(1, one) / max(1, other) for one, other in zip(ours, easy, strict=True)])
        mean, longest, _ = (
            f"{statistics.geometric_mean(some):.2f} x ({min(some):.2f} to {max(some):.2f})"
            for some in zip(*ratios, strict=True)
        )
        print(f"{Path(path).stem}, {draws} draws of limits: mean wait {mean}, longest {longest}", flush=True)
        means += [ratio[0] for ratio in ratios]
    if means:
        print(f"mean wait / EASY's over all draws: {statistics.geometric_mean(means):.2f} x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", nargs="*", metavar="TRACE.csv:NODES")
    parser.add_argument("--redraws", type=int, default=0, metavar="N")
    arguments = parser.parse_args()
    met = all([*scale(), *policy(arguments.traces)])
    if arguments.redraws > 0:
        redrawn(arguments.traces, arguments.redraws)
    sys.exit(not met)
