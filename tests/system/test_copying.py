"""`corral cp`, with a task that has GNU's tools and with one that has only busybox."""

import os
import shutil
import signal
import subprocess
from contextlib import nullcontext
from pathlib import Path

import pytest

from corral import CorralError
from corral.client import copy_scripts, packing
from tests.harness import CORRAL, need, until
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
        (["-", f"{job}:"], "corral exec"),
        ([f"{job}:file", "-"], "corral exec"),
        ([f"{job}:/proc/self/net", "."], "one by one"),
        (["gone", f"{job}:"], "gone: No such file"),
        ([f"{job}:gone", "."], "gone: No such file"),
        (["file", f"{job}:no/where"], "no: No such folder"),
        (["pipe", f"{job}:"], "neither a file nor a folder"),
        ([f"{job}:file", "pipe"], "cannot replace"),
    ]:
        assert said in site.refused("cp", *words)


@pytest.mark.parametrize("path", ["/proc/version", "/sys/devices/system/cpu/online"])
def test_a_file_without_a_true_size_is_copied_whole(site, task, path):
    job, folder = task
    if not os.path.exists(path):
        pytest.skip(f"there is no {path}")
    site.out("cp", f"{job}:{path}", "down")
    site.out("cp", path, f"{job}:up")
    assert (site.folder / "down").read_bytes() == (folder / "up").read_bytes() == Path(path).read_bytes() != b""


def test_a_file_that_cannot_be_read_to_its_end_leaves_nothing(site, task):
    assert "failed in the task" in site.refused("cp", f"{task[0]}:/proc/self/mem", "down")
    assert not (site.folder / "down").exists()


def bound_by_modes(*command):
    if os.geteuid():
        return command
    need("setpriv")
    return ["setpriv", "--bounding-set=-dac_override", *command]


@pytest.mark.parametrize("upload", [True, False])
def test_a_tree_with_read_only_folders_is_copied_again(site, upload):
    job, folder = idle_job(site)
    (inner := folder / "tree/inner").mkdir(parents=True)
    (inner / "file").touch()
    for place in (inner, inner.parent):
        place.chmod(0o555)
    for text in ("old", "new"):
        (inner / "file").write_text(text)
        if upload:  # the script by itself, since a task of root's is not bound by modes
            data = b"".join(packing.pack(packing.walk(str(inner.parent), "item", ""), int, str))
            command = bound_by_modes("sh", "-c", copy_scripts.RECEIVE, "cp", "./", "tree", "folder", "draft")
        else:
            data, command = b"", bound_by_modes(CORRAL, "cp", f"{job}:tree", ".")
        subprocess.run(command, input=data, cwd=site.folder, env=site.env, check=True)
        assert snapshot(site.folder / "tree") == snapshot(inner.parent)
        assert (site.folder / "tree").stat().st_mode & 0o777 == 0o555
    subprocess.run(["chmod", "-R", "u+w", site.folder / "tree", inner.parent], check=True)


def test_an_upload_writes_into_a_file_that_is_a_mount_point(site):
    job, folder = idle_job(site, "busybox")
    (mv := site.folder / "applets/mv").unlink()
    mv.write_text(f"#!{shutil.which('sh')}\necho 'mv: Device or resource busy' >&2; exit 1\n")
    mv.chmod(0o755)
    (folder / "hosts").write_text("old and longer")
    site.write("hosts", "new")
    site.out("cp", "hosts", f"{job}:")
    assert (os.listdir(folder), (folder / "hosts").read_text()) == (["hosts"], "new")
