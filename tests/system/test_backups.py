"""`corral server backup` and `restore`, while jobs run."""

import sqlite3
from contextlib import closing
from pathlib import Path

import psutil

from tests.harness import CLUSTER, alive, gate, until
from tests.sites_of_old import changing


def test_a_site_moves_to_postgresql_and_back_while_its_jobs_run(make_site, postgres):
    site = make_site()
    running = site.submit(f"echo before; echo running >> runs; {gate('go')}; echo after", "--gpus", "4")
    between = site.submit(f"echo between >> runs; {gate('on')}; exit 7", "--gpus", "4")
    waiting = site.submit("echo waiting $CUDA_VISIBLE_DEVICES >> runs", "--gpus", "4")
    site.lines("runs", 2)
    made = site.run("server", "backup")
    assert "It leaves out logs, the files of volumes" in made.stderr
    site.write("on")
    site.reaches(waiting, "succeeded")
    later = site.submit("echo later >> runs", "--after", running)

    (site.home / "corral.yaml").write_text(CLUSTER + f"database: {postgres}_misspelt\n")
    pid = site.server_pid()
    assert '_misspelt" does not exist' in site.refused("server", "restart")
    assert alive(pid)

    for database in (postgres, "sqlite"):
        (site.home / "corral.yaml").write_text(CLUSTER + f"database: {database}\n")
        done = site.run("server", "restore", made.stdout.strip())
        assert (done.returncode, "running jobs go on" in done.stderr) == (0, True), done.stderr
        assert (site.home / "corral.db").exists() == (database == "sqlite")
        assert [job.state for job in site.client.jobs()][:4] == ["running", "failed", "succeeded", "held"]
        assert site.out("run", "--gpus", "4", "--", "printenv", "CUDA_VISIBLE_DEVICES") == "4,5,6,7\n"
    site.write("go")
    site.reaches(later, "succeeded")
    assert (site.out("logs", running), site.client.job(between).exit_code) == ("before\nafter\n", 7)
    assert sorted(site.lines("runs")) == ["between", "later", "running", "waiting 4,5,6,7"]
    assert [job.id for job in site.client.jobs()] == [1, 2, 3, 4, 5, 6]


def test_the_variable_with_the_database_reaches_no_job_and_a_shell_without_it_does_no_harm(make_site, postgres):
    site = make_site()
    site.env["CORRAL_DATABASE"] = postgres
    job = site.submit(f"echo $$ > pid; {gate('never')}")
    task, server = psutil.Process(int(site.lines("pid")[0])), site.server_pid()
    assert ["CORRAL_DATABASE" in one.environ() for one in (task, task.parent())] == [False, False]
    del site.env["CORRAL_DATABASE"]
    for words in (["restart"], ["restore", site.out("server", "backup").strip()]):
        assert "CORRAL_DATABASE, which is not set here" in site.refused("server", *words)
    assert (site.server_pid(), site.client.job(job).state) == (server, "running")


def test_after_the_database_is_lost_an_old_backup_runs_nothing_twice_and_leaves_no_task_unseen(make_site):
    site = make_site()
    running = site.submit(f"echo running >> runs; {gate('go')}", "--gpus", "4")
    ended = site.submit(f"echo ended >> runs; {gate('on')}", "--retries", "2")
    waiting = site.submit("echo waiting >> runs; echo $$", "--after", ended)
    array = site.submit("echo element >> runs", "--after", ended, "--array", "1-2")
    site.lines("runs", 2)
    (launcher,) = psutil.Process(site.server_pid()).children()
    launcher.suspend()
    placed = site.submit("echo placed >> runs")
    site.out("server", "backup", "old")
    launcher.resume()
    site.write("on")
    site.out("wait", waiting, array, placed)
    site.submit("echo $$ > stray; sleep 600", "--gpus", "4")
    (stray,), runs, first_log = site.lines("stray"), site.lines("runs"), site.out("logs", waiting)
    site.kill_server()
    for path in site.home.glob("corral.db*"):
        path.unlink()

    assert "Tasks of job 6 run, which the backup does not know" in site.refused("server", "restore", "old")
    assert (alive(stray), list(site.home.glob("corral.db*"))) == (True, [])
    site.out("server", "restore", "old", "--force")
    assert not alive(stray)
    until(lambda: [job.state for job in site.client.jobs()] == ["running", "held", "held", "held", "held"])
    assert {job.reason.code for job in site.client.jobs()[1:]} == {"restored"}
    assert f"corral resume {array}" in site.out("why", array)
    for job in (ended, placed):
        assert "restored from a backup, which does not say how it ended" in site.out("show", job)
    assert site.submit("true") == "1000001"
    site.write("go")
    site.reaches(running, "succeeded")
    assert site.lines("runs") == runs

    site.out("resume", ended, waiting, array)
    site.out("wait", waiting, array)
    assert sorted(site.lines("runs")[len(runs) :]) == ["element", "element", "ended", "waiting"]
    (aside,) = Path(site.home).glob(f"logs/*/{waiting}/*.log.before-restore-*")
    assert (aside.read_text(), site.out("logs", waiting).count("\n")) == (first_log, 1)


def test_a_restore_or_a_restart_stops_no_server_that_could_not_start_again(make_site, tmp_path):
    site = make_site()
    site.submit(f"echo up > up; {gate('never')}")
    site.lines("up")
    site.out("server", "backup", "old")
    pid = site.server_pid()
    tls = f"tls: {{certificate: {tmp_path}/lost.pem, key: {tmp_path}/lost.key}}"
    for more, why in ((f"logs: {tmp_path}/big", "has changed from"), (tls, "lost.pem")):
        (site.home / "corral.yaml").write_text(f"{CLUSTER}{more}\n")
        refusal = site.refused("server", "restore", "old")
        (site.home / "corral.yaml").write_text(CLUSTER)
        assert (why in refusal, alive(pid), "Restored" in refusal) == (True, True, False), refusal
    with changing(site.home / "corral.db") as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    assert ("a newer Corral wrote" in site.refused("server", "restart"), alive(pid)) == (True, True)


def test_a_database_that_is_put_back_to_earlier_in_the_last_servers_time_is_refused(make_site, tmp_path):
    site = make_site()
    site.submit(gate("go"), "--gpus", "4", "--replicas", "2")
    waiting = site.submit("echo ran >> runs", "--gpus", "1")
    with closing(sqlite3.connect(site.home / "corral.db")) as own, closing(sqlite3.connect(tmp_path / "db")) as copy:
        own.backup(copy)
    site.write("go")
    site.reaches(waiting, "succeeded")
    site.out("server", "stop")
    for path in site.home.glob("corral.db*"):
        path.unlink()
    (tmp_path / "db").rename(site.home / "corral.db")
    assert "so jobs could run twice" in site.refused("server", "start")
