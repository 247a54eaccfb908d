"""Does errands in the current folder, for a server at the other end of standard input and output.

It runs in a pod, on a bare Python. So it, and all that it imports, may use only the standard library.
"""

import json
import os
import select
import stat
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from corral.model.errors import Conflict, Forbidden, NotFound, Refusal, StorageFailure, TooLarge
from corral.storage import staging
from corral.storage.descent import FOLDER, explained, opened
from corral.storage.errands import Errands
from corral.storage.parcels import HEAD, hints, pack, unpack
from corral.storage.volume_tree import VolumeTree

AT_ONCE = 3
FORSAKEN = 900.0  # seconds without a word, after which the server is taken for gone, as on a laptop that sleeps
READY, DONE = 0, "done"  # the number of the first parcel, and the outcome of an errand that has raised nothing
FAULTS = {kind.__name__: kind for kind in (Refusal, Conflict, Forbidden, NotFound, TooLarge, StorageFailure)}


@dataclass(frozen=True, slots=True)
class Sender:
    volume: str
    user: str
    borrowed: bool  # the claim is not Corral's, so its modes are not for Corral to widen


def serve() -> None:
    speaking = threading.Lock()

    def say(parcel: bytes) -> None:
        with speaking:
            sys.stdout.buffer.write(parcel)
            sys.stdout.buffer.flush()

    with suppress(OSError), opened(".", FOLDER) as top:
        staging.sweep(top, guarded=False)
    say(pack(READY, [DONE, None]))
    with ThreadPoolExecutor(AT_ONCE) as workers, suppress(EOFError):
        while True:
            number, text, blob = HEAD.unpack(_take(HEAD.size))
            workers.submit(lambda *parcel: say(_answer(*parcel)), number, _take(text), _take(blob))


def _take(count: int) -> bytes:
    parts = []
    while count:
        if not (select.select([0], [], [], FORSAKEN)[0] and (part := os.read(0, min(count, 2**20)))):
            raise EOFError
        parts.append(part)
        count -= len(part)
    return b"".join(parts)


def _answer(number: int, text: bytes, blob: bytes) -> bytes:
    try:
        who, name, values = json.loads(text)
        sender, errand = unpack(Sender, who, blob), getattr(Errands, name)
        arguments = [unpack(kind, value, blob) for kind, value in zip(hints(errand).values(), values, strict=False)]
        with explained(sender.volume), opened(".", FOLDER) as top:
            return pack(number, [DONE, errand(Errands(_tree(sender, top), sender.user), *arguments)])
    except Exception as fault:  # the server waits for an answer, whatever has happened
        if (kind := type(fault).__name__) in FAULTS:
            return pack(number, [kind, str(fault)])
        return pack(number, [StorageFailure.__name__, f"The pod that reaches the volume has failed with {fault!r}."])


def _tree(sender: Sender, top: int) -> VolumeTree:
    """Jobs of any uid must be able to use a claim of Corral's. In another's, what is put gets the top's owner."""
    facts = os.fstat(top)
    if not sender.borrowed and facts.st_uid == 0 and stat.S_IMODE(facts.st_mode) == 0o755:  # as a new disk is
        with suppress(OSError):
            os.fchmod(top, 0o777)
    owner = (facts.st_uid, facts.st_gid) if sender.borrowed and facts.st_uid else None
    return VolumeTree(sender.volume, top, top, owner, shared=False, guarded=False, for_all=not sender.borrowed)
