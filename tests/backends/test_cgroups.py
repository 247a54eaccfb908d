"""Plain folders stand in for cgroups, with the files that Linux 6.1 has in them."""

from types import SimpleNamespace

from corral.backends.local.runtime import cgroups
from corral.backends.local.runtime.limits import Limits


def test_removal_kills_what_is_left_and_takes_the_cgroups_below(tmp_path):
    (tmp_path / "own/deeper").mkdir(parents=True)
    (tmp_path / "cgroup.kill").touch()
    cgroups.remove(str(tmp_path))
    assert ((tmp_path / "cgroup.kill").read_text(), (tmp_path / "own").exists()) == ("1", False)


def test_the_watch_reports_each_kill_at_the_limit_once(tmp_path):
    limits = Limits({"memory": 2**26}, SimpleNamespace(cgroup=str(tmp_path), processes=list))

    def look(oom, kills):
        (tmp_path / "memory.events").write_text(f"low 0\nhigh 0\nmax 35\noom {oom}\noom_kill {kills}\n")
        return limits._look_at_memory()

    assert [look(0, 0), look(1, 1), look(1, 1), look(2, 2)] == [None, "out_of_memory", None, "out_of_memory"]
    assert limits.memory == 2**26
