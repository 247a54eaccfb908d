"""What the native API answers about volumes and their files."""

from corral.wire.record import Record


class Volume(Record):
    """`access` is the caller's: "read" or "write". `path` is set where the volume is a folder that an admin named."""

    name: str
    access: str
    personal: bool
    readers: list[str]
    writers: list[str]
    path: str | None
    queue: str | None  # where it was made for a claim: this queue's members write too
    claim: str | None  # on Kubernetes, the PersistentVolumeClaim that holds it
    borrowed: bool  # that claim is not Corral's, and outlasts the volume
    notice: str | None  # where its files from another backend are


class Entry(Record):
    """`kind` is "file", "folder", "link" or "other". `version` changes with the content. `target` is a link's."""

    path: str
    name: str
    kind: str
    size: int
    mode: int
    modified_at: str
    modified_ns: int
    version: str
    target: str | None


class Listing(Record):
    """`next` is the `after` of the next page."""

    entries: list[Entry]
    next: str | None


class Content(Record):
    """Both are null for a file that has to be asked for by itself."""

    entry: Entry | None
    base64: str | None


class Upload(Record):
    """`crc32` is zlib's, of the bytes that are received."""

    size: int
    received: int
    crc32: int


class Transfer(Record):
    """What a put or a get did. `unchanged` files were there already, and `size` counts the bytes that travelled."""

    target: str
    files: int
    unchanged: int
    size: int
    warnings: list[str]
