import sqlite3
from contextlib import closing
from pathlib import Path


def test_a_database_of_an_earlier_version_opens_whole_and_its_waiting_job_runs(make_site):
    site = make_site()
    with closing(sqlite3.connect(site.home / "corral.db")) as database:
        database.executescript(Path(__file__).with_name("database_0001.sql").read_text())
    listed = [(job["name"], job["state"], job["exit_code"]) for job in site.json("ls", "--all")]
    assert listed == [
        ("failed", "failed", 3),
        ("array", "succeeded", 0),
        ("sleep", "stopped", 143),
        ("waiting", "held", None),
    ]
    failed = site.json("show", "failed")
    assert (len(failed["attempts"]), [task["gpus"] for task in failed["tasks"]]) == (2, [[0], [1]])
    assert site.json("show", "2[2]")["state"] == "succeeded"
    site.out("resume", "waiting")
    assert site.out("logs", "-f", "waiting") == "hello\n"
    assert site.submit("true") == "5"
