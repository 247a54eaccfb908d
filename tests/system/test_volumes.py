"""Volumes and their files, through the command, the client and plain HTTP."""

import os
import urllib.error
import urllib.request
from types import SimpleNamespace

import pytest

from corral import NotFound, Refused
from corral.client.volume_get import Get
from corral.client.volume_place import Place
from corral.client.volume_put import PIECE
from tests.harness import CLUSTER, until
from tests.inside import plant_tree, snapshot

SIZE = 4 * PIECE + 5


class Cut(Exception):
    pass


@pytest.fixture
def name(site):
    return site.client.create_volume(f"v{os.urandom(4).hex()}").name


def midway(act):
    """A progress callback that acts once."""
    acts = [act]
    return lambda done, total: acts.pop()() if acts and 0 < done < total else None


def cut():
    raise Cut


def test_members_read_or_write_and_others_do_neither(site, name):
    writer, reader, other = site.person(), site.person(groups=["vision"]), site.person()
    site.out("volume", "set", name, "--read", "group:vision", "--write", writer.name)
    writer.client.write_file(f"{name}:f", b"text")
    assert reader.client.read_file(f"{name}/f", 1, 2) == b"ex"
    assert [(one["name"], one["access"]) for one in reader.json("volume", "ls")] == [
        ("personal", "write"),
        (name, "read"),
    ]
    assert "may only read" in reader.refused("volume", "rm", f"{name}:f")
    assert "no member" in other.refused("volume", "ls", name)
    assert "Only an admin" in writer.refused("volume", "delete", name)
    assert site.client.change_volume(name, readers=[writer.name], remove=["group:vision"]).writers == []
    with pytest.raises(Refused, match="no member"):
        reader.client.read_file(f"{name}:f")


def test_a_personal_volume_is_its_owners_and_an_admins_look_is_noted(site):
    ada, bob = site.person(), site.person()
    ada.client.write_file("personal:diary", b"mine")
    assert list(bob.client.list_files("personal")) == []
    assert "Only an admin" in bob.refused("volume", "get", f"personal@{ada.name}:diary")
    assert site.client.read_file(f"personal@{ada.name}:diary") == b"mine"
    assert site.client.audit(limit=1)[0].text == f"used the personal volume of {ada.name}"


def test_a_folder_comes_back_as_it_was_and_only_changes_travel_again(site, name):
    plant_tree(tree := site.folder / "tree", links=False)
    (tree / "large").write_bytes(os.urandom(PIECE + 1))
    (tree / os.fsdecode(b"caf\xe9")).write_bytes(os.urandom(2**21))
    (tree / "deep/latest").symlink_to("../large")
    before = snapshot(tree)
    (tree / "out").symlink_to("../..")
    os.mkfifo(tree / "pipe")
    assert site.run("volume", "put", "tree", f"{name}:sets/").stderr.count("is left out") == 2
    site.out("volume", "get", f"{name}:sets/tree", "back")
    assert snapshot(site.folder / "back") == before
    (tree / "deep/new").write_text("new")
    assert site.json("volume", "put", "tree", f"{name}:sets")["files"] == 1
    assert site.json("volume", "get", f"{name}:sets/tree/.", "back")["files"] == 1


def test_files_are_made_moved_and_removed_as_in_a_shell(site, name):
    site.out("volume", "mkdir", f"{name}:a/b")
    site.out("volume", "put", site.write("one", "1"), site.write("two", "2"), name)
    site.out("volume", "mv", f"{name}:one", f"{name}:a")
    assert "exists already" in site.refused("volume", "mv", f"{name}:two", f"{name}:a/one")
    assert [line.split()[-1] for line in site.out("volume", "ls", "-r", f"{name}:a").splitlines()] == [
        "FILE",
        "b/",
        "one",
    ]
    assert "add -r" in site.refused("volume", "rm", f"{name}:a")
    site.out("volume", "rm", "-r", f"{name}:a")
    assert "--force" in site.refused("volume", "delete", name)
    site.out("volume", "delete", name, "--force")
    until(lambda: not any((site.home / "volumes/deleted").iterdir()))
    assert list(site.client.list_files(site.client.create_volume(name).name)) == []


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("ls personal:../x", "has a .."),
        ("ls personel", 'Did you mean "personal"'),
        ("get personal:missing", "There is no"),
        ("put missing personal:", "Cannot read missing"),
        ("put personal:x /tmp", "like NAME:dir/file"),
        ("rm -r personal:", "the volume itself"),
        ("create personal", "is taken"),
        ("create x --read nobody-here", "no user"),
        ("create x --size 1Ti", "are for Kubernetes"),
        ("create x --path /", "Corral's own files"),
        (f"mkdir personal:{'x' * 256}", "too long"),
    ],
)
def test_bad_input_is_refused_with_its_cause(site, words, said):
    assert said in site.refused("volume", *words.split())


def test_a_folder_of_the_machine_keeps_its_rights_and_outlasts_its_volume(site):
    (folder := site.folder / "share").mkdir(0o750)
    (folder / "old").write_text("old")
    site.out("volume", "create", "share", "--path", str(folder), "--write", site.person().name)
    site.client.write_file("share:new", b"new")
    assert [one.name for one in site.client.list_files("share")] == ["new", "old"]
    site.out("volume", "delete", "share", "--force")
    assert ((folder / "new").read_text(), folder.stat().st_mode & 0o777, os.listxattr(folder)) == ("new", 0o750, [])


@pytest.mark.parametrize("changes", [False, True])
def test_a_put_that_was_cut_resumes_unless_its_source_has_changed(site, name, changes):
    (tree := site.folder / "tree").mkdir()
    (tree / "big").write_bytes(content := os.urandom(SIZE))
    with pytest.raises(Cut):
        site.client.put_files(tree, f"{name}:copy", on_progress=midway(cut))
    with pytest.raises(NotFound):
        site.client.stat_file(f"{name}:copy/big")
    if changes:
        (tree / "big").write_bytes(content := os.urandom(SIZE))
    assert site.client.put_files(tree, f"{name}:copy").size == SIZE - PIECE * (not changes)
    assert [one.path for one in site.client.list_files(name, recursive=True)] == ["copy", "copy/big"]
    assert site.client.read_file(f"{name}:copy/big") == content


@pytest.mark.parametrize("changes", [False, True])
def test_a_get_that_was_cut_resumes_unless_its_source_has_changed(site, name, changes):
    site.client.write_file(f"{name}:tree/big", content := os.urandom(2 * PIECE))
    with pytest.raises(Cut):
        site.client.get_files(f"{name}:tree", copy := site.folder / "copy", on_progress=midway(cut))
    assert not (copy / "big").exists()
    if changes:
        site.client.write_file(f"{name}:tree/big", content := os.urandom(2 * PIECE))
    assert (site.client.get_files(f"{name}:tree", copy).size == len(content)) == changes
    assert {one.name: one.read_bytes() for one in copy.iterdir()} == {"big": content}


def test_a_file_that_changes_on_its_way_arrives_as_the_new_version(site, name):
    first, second, third = (bytes([byte]) * 3 * SIZE for byte in b"123")
    (local := site.folder / "big").write_bytes(first)
    site.client.put_files(local, name, on_progress=midway(lambda: local.write_bytes(second)))
    kept = site.home / f"volumes/team/{name}/files/big"
    assert kept.read_bytes() == second
    site.client.get_files(f"{name}:big", local, on_progress=midway(lambda: kept.write_bytes(third)))
    assert local.read_bytes() == third


def test_copies_outlast_a_killed_server_and_a_file_over_the_limit_is_refused(make_site):
    site = make_site(CLUSTER + "limits: {file: 64Mi}\n")
    (local := site.folder / "big").write_bytes(content := os.urandom(3 * SIZE))
    assert site.client.put_files(local, "personal", on_progress=midway(site.kill_server)).size == len(content)
    got = site.client.get_files("personal:big", site.folder / "back", on_progress=midway(site.kill_server))
    assert (got.size, (site.folder / "back").read_bytes()) == (len(content), content)
    os.truncate(local, 2**36)
    assert "limits.file" in site.refused("volume", "put", "big", "personal")


def test_a_get_writes_through_no_link(site, name):
    site.client.write_file(f"{name}:tree/sub/file", b"x")
    (site.home / f"volumes/team/{name}/files/tree/out").symlink_to("../elsewhere")
    for folder in ("copy", "elsewhere"):
        (site.folder / folder).mkdir()
    (site.folder / "copy/sub").symlink_to("../elsewhere")
    assert "Cannot write copy/sub" in site.refused("volume", "get", f"{name}:tree/.", "copy")
    assert "tree/out is left out" in site.run("volume", "get", f"{name}:tree", "other").stderr
    assert (os.listdir(site.folder / "elsewhere"), os.listdir(site.folder / "other")) == ([], ["sub"])


@pytest.mark.parametrize("path", ["../escaped", "a/../../escaped", "{}/escaped"])
def test_a_listing_that_leads_out_of_the_target_is_refused(tmp_path, path):
    folder = {"path": "", "name": "", "kind": "folder", "mode": 0o755}
    listing = {"entries": [folder | {"path": path.format(tmp_path), "name": "escaped"}]}
    server = SimpleNamespace(call=lambda _, url, *__, **___: folder if "/stat" in url else listing)
    with pytest.raises(Refused, match="cannot name a file"):
        Get(False, None).run(Place(server, "v", ()), tmp_path / "target")
    assert os.listdir(tmp_path) == ["target"]


def test_http_serves_ranges_as_attachments_and_saves_only_over_the_version_that_was_read(site):
    ada = site.person()
    version = ada.client.write_file("personal:a\r\n.html", b"<script>1</script>").version

    def fetch(ranged):
        url = f"{ada.env['CORRAL_URL']}/api/v1/volumes/personal/content?path=a%0D%0A.html"
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {ada.token}", "Range": ranged})
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)

    with fetch("bytes=1-6") as answer:
        assert (answer.status, answer.read(), answer.headers["Content-Range"]) == (206, b"script", "bytes 1-6/18")
        assert answer.headers["Content-Disposition"] == "attachment; filename*=UTF-8''a%0D%0A.html"
        assert answer.headers["Content-Type"] == "application/octet-stream"
    with pytest.raises(urllib.error.HTTPError, match="416"):
        fetch("bytes=18-")
    ada.client.write_file("personal:a\r\n.html", b"new", version=version)
    with pytest.raises(Refused, match="has changed"):
        ada.client.write_file("personal:a\r\n.html", b"stale", version=version)
