"""How fast jobs are bound to nodes on Kubernetes, against plain pods in the same run. Exits with 1 below the target.

    python benchmarks/binding.py [--nodes N] [--jobs N] [--limit default|raised]

It needs a checkout, and the control plane's programs as the tests find them. Each side gets a fresh control plane.
"""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from corral import Client
from tests.control_plane import ControlPlane
from tests.harness import Site, until
from tests.nodes.api import path
from tests.nodes.paper import PaperNodes

TARGET = 0.8
SUBMITTERS = 8  # calls under way at a time, on either side
IMAGE = "busybox"
LIMITS = {"default": {}, "raised": {"kube-api-qps": 5000, "kube-api-burst": 5000}}  # on kube-scheduler's calls


@contextmanager
def cluster(args, limit):
    with closing(ControlPlane()) as plane:
        plane.start_scheduler(LIMITS[limit])
        nodes = PaperNodes(plane)
        try:
            nodes.add(*(f"node-{number}" for number in range(args.nodes)), cpus=64, memory="256Gi")
            namespace = plane.namespace()
            plane.api("POST", path("pods", namespace.name), pod("first"))
            until(nodes.pods)  # kube-scheduler is at work
            yield nodes, namespace
        finally:
            nodes.api.close()  # the objects go with the control plane


def pod(name):
    size = {"cpu": "1", "memory": "1Gi"}
    container = {"name": "main", "image": IMAGE, "command": ["true"], "resources": {"requests": size, "limits": size}}
    return {"metadata": {"name": name}, "spec": {"containers": [container], "restartPolicy": "Never"}}


def rate(nodes, count, submit):
    """Pods bound per second, from the first submit to the last binding."""
    before, start = len(nodes.pods()), time.perf_counter()
    submit()
    until(lambda: len(nodes.pods()) >= before + count, timeout=60 + count)
    return count / (time.perf_counter() - start)


def plain_pods(args, limit):
    with cluster(args, limit) as (nodes, namespace):
        numbers = iter(range(args.jobs))

        async def submitter():
            for number in numbers:
                await nodes.api.call("POST", path("pods", namespace.name), pod(f"plain-{number}"))

        async def submit():
            await asyncio.gather(*(submitter() for _ in range(SUBMITTERS)))

        return rate(nodes, args.jobs, lambda: nodes.api.wait(submit()))


def corral_jobs(args, limit):
    """The rate, and the server's CPU seconds for each job."""
    with cluster(args, limit) as (nodes, namespace), tempfile.TemporaryDirectory() as root:
        section = json.dumps({"kubeconfig": str(namespace.kubeconfig), "mode": "owner"})
        with closing(Site(Path(root), f"backend: kubernetes\nkubernetes: {section}\n")) as site:
            numbers = iter(range(args.jobs))

            def submit_one(client):
                client.submit(["true"], image=IMAGE, cpus=1, memory="1Gi")

            def submitter(_):
                client = Client(home=site.home)
                for _ in numbers:
                    submit_one(client)

            def submit():
                with ThreadPoolExecutor(SUBMITTERS) as pool:
                    list(pool.map(submitter, range(SUBMITTERS)))

            submit_one(site.client)  # starts the server
            until(lambda: len(nodes.pods()) == 2)
            server = psutil.Process(site.server_pid())
            before = sum(server.cpu_times()[:2])
            return rate(nodes, args.jobs, submit), (sum(server.cpu_times()[:2]) - before) / args.jobs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=2000)
    parser.add_argument("--limit", choices=LIMITS, help="kube-scheduler's limit of calls; the default is both in turn")
    args = parser.parse_args()
    if not 0 < args.jobs <= 60 * args.nodes:
        parser.error("--jobs must be from 1 to 60 for each node, so that all fit")
    missed = False
    for limit in [args.limit] if args.limit else LIMITS:
        plain, (ours, cpu) = plain_pods(args, limit), corral_jobs(args, limit)
        short = limit == "default" and ours < TARGET * plain
        verdict = "no target" if limit == "raised" else f"target {TARGET} {'MISSED' if short else 'ok'}"
        detail = f"{ours:,.1f} jobs against {plain:,.1f} pods a second; {cpu * 1000:.1f} ms of the server's CPU a job"
        print(f"bound, kube-scheduler's {limit} limit {ours / plain:5.2f} x  {verdict:<18}{detail}", flush=True)
        missed |= short
    sys.exit(missed)


if __name__ == "__main__":
    main()
