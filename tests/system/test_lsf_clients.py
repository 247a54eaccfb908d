"""Workflow tools, as they come from PyPI. `.ci/run` installs them."""

from tests.harness import ROOT, need
from tests.lsf import Lsf

CLIENTS = ROOT / ".venv-clients/bin"
ISOLATED = f"PATH=$PATH:{CLIENTS}; export HOME=$PWD; "

DASK = """
import os, time
from dask_jobqueue import LSFCluster
from distributed import Client

loopback = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
workers = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
cluster = LSFCluster(cores=2, processes=1, memory="2GB", scheduler_options=loopback, worker_extra_args=workers)
with cluster, Client(cluster) as client:
    cluster.scale(jobs=2)
    client.wait_for_workers(2, timeout=100)
    print(sum(client.gather(client.map(pow, range(100), [2] * 100))))
    print(*sorted(client.run(os.getenv, "LSB_JOBID").values()))
    cluster.scale(0)
    while cluster.workers or cluster.scheduler.workers:
        time.sleep(0.1)
    os.system("bwait -w 'ended(1) && ended(2)' && echo scaled down")
"""

SNAKEFILE = """
rule all:
    input: "a.txt", "b.txt", "never.txt"

rule work:
    output: "{name,[ab]}.txt"
    resources: mem_mb=2000, runtime=5
    shell: "echo {wildcards.name} $LSB_QUEUE > {output}"

rule broken:
    output: "never.txt"
    shell: "exit 3"
"""


def test_dask_scales_up_computes_and_scales_down(make_site):
    need(str(CLIENTS / "dask"))
    (site := make_site()).write("compute.py", DASK)
    line = f'{ISOLATED}eval "$(corral lsf env)"; {CLIENTS}/python -u compute.py'
    assert Lsf(site).out(line, timeout=200) == "328350\n1 2\nscaled down\n"
    assert site.client.job(1).roles[0].memory_limit_mb == 2000


def test_snakemake_runs_a_workflow_and_notices_a_failing_rule(make_site):
    need(str(CLIENTS / "snakemake"))
    (site := make_site()).write("Snakefile", SNAKEFILE)
    flags = "--executor lsf --jobs 3 --keep-going --seconds-between-status-checks 1"
    done = Lsf(site).run(f"{ISOLATED}snakemake {flags}", timeout=200)
    assert done.returncode == 1, done.stderr
    assert "2 of 4 steps (50%) done" in done.stderr, done.stderr
    assert "Error in rule broken" in done.stderr
    assert "LSF status is: 'EXIT'" in done.stderr
    assert site.lines("a.txt") + site.lines("b.txt") == ["a normal", "b normal"]
    assert [job.memory_mb for job in site.client.jobs() if "rule_work" in job.name] == [2000, 2000]
