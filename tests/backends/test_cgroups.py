"""Plain folders stand in for cgroups, with the files that Linux 6.1 has in them."""

from corral.backends.local.runtime import cgroups


def test_removal_kills_what_is_left_and_takes_the_cgroups_below(tmp_path):
    (tmp_path / "own/deeper").mkdir(parents=True)
    (tmp_path / "cgroup.kill").touch()
    cgroups.remove(str(tmp_path))
    assert ((tmp_path / "cgroup.kill").read_text(), (tmp_path / "own").exists()) == ("1", False)
