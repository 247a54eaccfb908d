"""`corral cp`, with a task that has GNU's tools and with one that has only busybox."""

import os
import signal
import subprocess
from contextlib import nullcontext

import pytest

from corral import CorralError
from tests.harness import until
from tests.inside import ODD_NAMES, Pty, idle_job, plant_tree, snapshot, through_url


@pytest.fixture(params=["coreutils", "busybox"])
def task(site, request):
    return idle_job(site, request.param)


def test_a_tree_goes_there_and_back_unchanged(site, task):
    (job, folder), tree = task, plant_tree(site.folder / "tree")
    (tree / "deep").chmod(0o555)
    (tree / "nothing").chmod(0o666)
    site.out("cp", "tree", f"{job}:")
    site.out("cp", f"{job}:tree", "back", env=through_url(site))
    assert snapshot(tree) == snapshot(folder / "tree") == snapshot(site.folder / "back")
    for copy in (tree, folder / "tree", site.folder / "back"):
        (copy / "deep").chmod(0o755)  # so that it can be removed


def test_a_file_of_any_name_is_copied_by_itself(site, task):
    (job, folder), tree = task, plant_tree(site.folder / "tree")
    (back := site.folder / "back").mkdir()
    for name in ODD_NAMES:
        site.client.upload(job, tree / name, name)
        site.client.download(job, name, back)
    assert snapshot(folder) == snapshot(back) == {name: snapshot(tree)[name] for name in ODD_NAMES}


CASES = "file:new file:old file:there file:there/ file:new/ file:no/new file:to-there file:to-old missing:new"
CASES += " dir:new dir:new/ dir/:there dir/.:there dir/.:new dir:old dir:to-there dir:clash dir:no/new file:clash"


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_targets_are_treated_as_cp_treats_them(site, task, direction):
    job, folder = task
    layout = """mkdir -p dir/sub there/dir/sub clash/file; echo 1 > file; echo 2 > old; echo 3 > dir/sub/a
    echo 4 > dir/.b; echo 5 > there/dir/sub/a; echo 6 > there/dir/kept; echo 7 > clash/dir
    ln -s there to-there; ln -s old to-old; find . -type f -exec touch -d @1000000000 {} +"""
    for number, case in enumerate(CASES.split()):
        (source, target), ours, theirs = case.split(":"), folder / f"ours{number}", folder / f"cp{number}"
        for place in (ours, theirs):
            place.mkdir()
            subprocess.run(layout, shell=True, cwd=place, check=True)
        failed = subprocess.run(["cp", "-rp", source, target], cwd=theirs, capture_output=True).returncode
        with pytest.raises(CorralError) if failed else nullcontext():
            getattr(site.client, direction)(job, f"{ours}/{source}", f"{ours}/{target}")
        assert snapshot(ours) == snapshot(theirs), case


def test_a_link_that_is_named_as_the_source_is_followed(site, task):
    job, folder = task
    (folder / "step-9.pt").write_text("weights")
    (folder / "last.pt").symlink_to("step-9.pt")
    site.out("cp", f"{job}:last.pt", ".")
    assert (site.folder / "last.pt").read_text() == "weights"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("upload", [True, False])
def test_a_cut_copy_leaves_the_old_file_and_no_other(site, task, upload, number):
    job, folder = task
    (local := site.folder / "local").mkdir()
    source, target = (local, folder) if upload else (folder, local)
    with open(source / "big", "wb") as file:
        file.truncate(2**36)
    (target / "big").write_text("old")
    copy = site.spawn("cp", *(["local/big", f"{job}:"] if upload else [f"{job}:big", "local"]))
    until(lambda: len(os.listdir(target)) > 1)
    copy.send_signal(number)
    assert copy.wait(60) == 128 + number
    until(lambda: os.listdir(target) == ["big"])
    assert (target / "big").read_text() == "old"


def test_a_terminal_shows_progress(site):
    job, folder = idle_job(site)
    (folder / "file").write_bytes(bytes(3 * 2**20))
    with Pty(site, "cp", f"{job}:.", "copy") as pty:
        pty.shows(" of 3.0 MiB")
        pty.shows("Copied 3.0 MiB")


def test_mistakes_are_named(site):
    job, folder = idle_job(site)
    site.write("file")
    os.mkfifo(site.folder / "pipe")
    (folder / "file").touch()
    for words, said in [
        (["a", "b"], "one path in a job"),
        (["1:a", "2:b"], "one path in a job"),
        (["gone", f"{job}:"], "gone: No such file"),
        ([f"{job}:gone", "."], "gone: No such file"),
        (["file", f"{job}:no/where"], "no: No such folder"),
        (["pipe", f"{job}:"], "neither a file nor a folder"),
        ([f"{job}:file", "pipe"], "cannot replace"),
    ]:
        assert said in site.refused("cp", *words)
