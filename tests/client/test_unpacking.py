import io
import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from corral import CorralError
from corral.client.unpacking import Unpacker
from tests.inside import snapshot

FILE, FOLDER, LINK, HARD = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE
# Every name stays within the test's own folder, which OUT stands in.
NAMES = st.sampled_from([".", "a", "b", "a/b", "a/kept", "old/kept", "../out", "../out/kept", "OUT", "OUT/kept"])
MEMBERS = st.tuples(NAMES, st.sampled_from([FILE, FOLDER, LINK, HARD, tarfile.FIFOTYPE]), NAMES)


def archive(members, mode=0o4500):
    data = b""
    for name, kind, link in members:
        info = tarfile.TarInfo(name)
        info.type, info.linkname, info.mode, info.size = kind, link, mode, 512 * (kind == FILE)
        data += info.tobuf(tarfile.GNU_FORMAT) + b"x" * info.size
    return data + bytes(1024)


def unpack(data, target):
    Unpacker(".", str(target), lambda _: None, lambda _: None).unpack(io.BytesIO(data).read)


@settings(max_examples=500)
@given(st.lists(MEMBERS, max_size=5))
@example([("a", LINK, "../out"), ("a/kept", FILE, "")])
@example([("a", LINK, "OUT/kept"), ("a", FILE, "")])
@example([("a", LINK, "OUT"), ("a", FOLDER, "")])
@example([("a", LINK, "OUT"), ("b", HARD, "a/kept")])
@example([("a", LINK, "OUT/kept"), ("b", HARD, "a"), ("b", FILE, "")])
def test_no_archive_changes_anything_outside_the_target(members):
    with tempfile.TemporaryDirectory() as root:
        (out := Path(root, "out")).mkdir()
        (out / "kept").write_text("kept")
        (target := Path(root, "target")).mkdir()
        (target / "old").symlink_to(out)
        before = snapshot(out), out.stat().st_mode
        members = [(name.replace("OUT", str(out)), kind, to.replace("OUT", str(out))) for name, kind, to in members]
        with suppress(CorralError):
            unpack(archive(members), target)
        assert (snapshot(out), out.stat().st_mode) == before
        assert (sorted(os.listdir(root)), (out / "kept").stat().st_nlink) == (["out", "target"], 1)


def test_hard_links_are_kept_and_setuid_is_not(tmp_path):
    unpack(archive([("a", FILE, ""), ("b", HARD, "a")]), tmp_path)
    assert ((tmp_path / "b").stat().st_nlink, (tmp_path / "b").stat().st_mode & 0o7777) == (2, 0o500)


@pytest.mark.parametrize("data", [archive([("a", FILE, "")])[:700], archive([("n" * 2**21, FILE, "")])], ids=len)
def test_a_cut_archive_or_an_endless_name_leaves_nothing(tmp_path, data):
    with pytest.raises(tarfile.TarError):
        unpack(data, tmp_path)
    assert os.listdir(tmp_path) == []
