import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from corral import Client
from tests.harness import CLUSTER, Site, alive, gate, until
from tests.standbys import Servers

FAILOVER = "failover: true\nlease: 3s\n"


@pytest.fixture
def servers(make_site, postgres):
    with closing(Servers(site := make_site(CLUSTER + FAILOVER), postgres)) as made:
        made.site = site
        yield made


def test_jobs_and_commands_go_on_through_a_kill_a_freeze_a_cut_and_a_stop(servers, postgres_server, postgres):
    site = servers.site
    both = {servers.start(), servers.start()}  # at once, on an empty database
    leader = servers.leader()
    [standby] = both - {leader}
    until(lambda: standby.stands_by_for(leader) and site.client.server().standbys)
    token = (site.home / "token").read_text()
    status = site.run("server", "status", "--json", env=site.env | {"CORRAL_URL": standby.url})
    assert (json.loads(status.stdout)["standby"], leader.url in status.stderr) == (True, True)
    assert standby.get("/healthz") == (200, "ok")

    running = site.spawn("run", "--", "sh", "-c", f"echo before; {gate('go')}; echo after; exit 7")
    assert running.stdout.readline() == "before\n"
    site.env |= {"CORRAL_URL": servers.url, "CORRAL_TOKEN": token}
    following, waiting = site.spawn("logs", "-f", "1"), site.spawn("wait", "1")
    assert following.stdout.readline() == "before\n"
    clients, submitted = [site.client, Client(servers.url, token)], []

    def through(harm, heir):
        """Submits are under way, by the socket and by the address, when the leader is harmed."""
        command = ["sh", "-c", f"echo $CORRAL_JOB_ID >> {site.folder}/ran"]
        before = len(submitted)

        def submit(client):
            for _ in range(6):
                submitted.append(client.submit(command).id)

        with ThreadPoolExecutor() as threads:
            calls = [threads.submit(submit, client) for client in clients]
            until(lambda: len(submitted) > before)
            harm()
        for call in calls:
            call.result()
        until(heir.leads)
        return heir

    killed, leader = leader, through(leader.process.kill, standby)
    assert f"(pid {killed.process.pid}), which has died" in leader.log

    # A server that finds the tables older than its own leaves them alone while another leads.
    [(version,)] = postgres_server.sql(postgres, "SELECT version_num FROM alembic_version")
    postgres_server.sql(postgres, "UPDATE alembic_version SET version_num = '0005'")
    standby = servers.add_standby()
    assert postgres_server.sql(postgres, "SELECT version_num FROM alembic_version") == [("0005",)]
    postgres_server.sql(postgres, f"UPDATE alembic_version SET version_num = '{version}'")

    [launcher] = psutil.Process(leader.process.pid).children()
    frozen, leader = leader, through(lambda: (leader.freeze(), launcher.suspend()), standby)
    assert (frozen.process.wait(60), alive(launcher.pid)) == (-signal.SIGKILL, False)  # so nothing is left to wake

    standby = servers.add_standby()
    cut, leader = leader, through(lambda: setattr(leader.way, "fault", "closed"), standby)
    cut.way.fault = None
    until(lambda: cut.stands_by_for(leader))

    stopped, leader = leader, through(leader.process.terminate, cut)
    assert (stopped.process.wait(60), "Taking over" in leader.log.rpartition("stopped leading")[2]) == (0, False)

    # The only server outlasts an outage that is longer than its lease.
    postgres_server.stop()
    try:
        until(lambda: "Cannot use the database" in leader.get("/")[1])
    finally:
        postgres_server.start()
    until(leader.leads)

    site.write("go")
    assert (running.communicate()[0], running.returncode) == ("after\n", 7)
    assert (following.communicate()[0], waiting.wait()) == ("after\n", 7)
    assert {site.client.wait(job, 60).state for job in submitted} == {"succeeded"}
    assert sorted(map(int, site.lines("ran"))) == sorted(submitted) == list(range(2, 50))
    assert [job.attempt for job in site.client.jobs(all=True)] == [1] * 49


def test_what_cannot_be_safe_is_refused(servers, postgres, tmp_path):
    site, leader = servers.site, servers.start()
    until(leader.leads)
    elsewhere = Site(tmp_path / "elsewhere", f"database: {postgres}\n")
    assert f"belongs to another home folder, {site.home}" in elsewhere.refused("serve")
    assert "needs PostgreSQL" in Site(tmp_path / "sqlite", FAILOVER).refused("serve")
    site.env["CORRAL_DATABASE"] = postgres
    assert "corral serve" in site.refused("server", "restart")
    assert leader.leads()
    (site.home / "corral.yaml").write_text(f"{CLUSTER}{FAILOVER}logs: {site.home.parent}\n")
    assert site.client.server().notices[0].endswith("To apply it: restart each server, the leader last")
    unfit = servers.start()
    assert (unfit.process.wait(30), "The folder for logs" in unfit.log) == (2, True)
