"""The client's calls for volumes and their files. What they need is loaded on first use."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Iterator, Sequence

    from corral.client.connection import Connection
    from corral.client.volume_place import Place
    from corral.wire.volumes import Entry, Transfer, Volume

    Progress = Callable[[int, int], None]  # the bytes that are done, and of how many


class VolumeCalls:
    """Part of `Client`. A `place` is written `NAME:dir/file` or `NAME/dir/file`, and a member `ada` or `group:lab`."""

    _connection: Connection

    def volumes(self) -> list[Volume]:
        from corral.wire.volumes import Volume

        return list(map(Volume.from_json, self._connection.call("GET", "/volumes")))

    def volume(self, name: str) -> Volume:
        return self._volume("GET", name, None)

    def create_volume(
        self,
        name: str,
        *,
        readers: Sequence[str] = (),
        writers: Sequence[str] = (),
        path: str | None = None,
        size: str | None = None,
        claim: str | None = None,
    ) -> Volume:
        """`path` is an existing folder of the server's machine. Without it the server keeps the files.

        On Kubernetes it gets a new claim, of a `size` like "500Gi", or is the `claim` that exists.
        """
        stated = {key: value for key, value in (("size", size), ("claim", claim)) if value is not None}
        return self._volume("PUT", name, {"readers": readers, "writers": writers, "path": path, **stated})

    def change_volume(
        self, name: str, *, readers: Sequence[str] = (), writers: Sequence[str] = (), remove: Sequence[str] = ()
    ) -> Volume:
        """Members who are not named stay as they are."""
        return self._volume("PATCH", name, {"add_readers": readers, "add_writers": writers, "remove": remove})

    def delete_volume(self, name: str, *, force: bool = False) -> Volume:
        """`force` deletes one that holds files."""
        return self._volume("DELETE", name, None, "?force=true" * force)

    def stat_file(self, place: str, *, follow: bool = False) -> Entry:
        return self._place(place).stat(follow)

    def list_files(self, place: str, *, recursive: bool = False) -> Iterator[Entry]:
        return self._place(place).entries(recursive)

    def read_file(self, place: str, offset: int = 0, length: int | None = None) -> bytes:
        return self._place(place).read(offset, length)

    def write_file(self, place: str, content: bytes, *, mode: int | None = None, version: str | None = None) -> Entry:
        """Up to 16 MiB. With `version`, it replaces only that version of the file."""
        return self._place(place).write(content, mode, version)

    def make_folder(self, place: str) -> Entry:
        """With those above it. It may exist."""
        return self._place(place).make_folder()

    def remove_file(self, place: str, *, recursive: bool = False) -> None:
        self._place(place).remove(recursive)

    def move_file(self, source: str, target: str, *, overwrite: bool = False) -> Entry:
        """Within one volume. A target that is a folder, or ends in a slash, takes the source in."""
        return self._place(source).move(self._place(target), overwrite)

    def put_files(
        self, source: str | os.PathLike[str], place: str, *, force: bool = False, on_progress: Progress | None = None
    ) -> Transfer:
        """A file or a folder, as `cp -r` would. It resumes what was cut, and `force` also sends unchanged files."""
        from corral.client.volume_put import Put

        return Put(force, on_progress).run(source, self._place(place))

    def get_files(
        self, place: str, target: str | os.PathLike[str], *, force: bool = False, on_progress: Progress | None = None
    ) -> Transfer:
        """As `put_files`, the other way."""
        from corral.client.volume_get import Get

        return Get(force, on_progress).run(self._place(place), target)

    def _place(self, text: str) -> Place:
        from corral.client.volume_place import Place

        return Place.parse(self._connection, text)

    def _volume(self, method: str, name: str, body: object, query: str = "") -> Volume:
        from corral.client.http import segment
        from corral.wire.volumes import Volume

        return Volume.from_json(self._connection.call(method, f"/volumes/{segment(name, 'a volume')}{query}", body))
