"""What the next server must know of a task whose command may have started. It holds no secret."""

import json
import logging
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from corral.backends.kubernetes.output.transcripts import Outlet
from corral.backends.protocol import Keep
from corral.model.errors import Refusal
from corral.model.job import Exit

log = logging.getLogger(__name__)

FOLDER = "pods"  # in the home
NOTE, POSITION = ".note", ".position"
_PLACE = "place"


@dataclass(slots=True)
class Note:
    kind: str = ""  # of the object that was made. Empty if that is not known
    containers: tuple[str, ...] = ()
    outlet: Outlet = field(default_factory=Outlet)
    wrapped: bool = False
    interactive: bool = False
    window: tuple[int, int] | None = None
    keep: Keep | None = None
    grace: float = 30.0
    spare: float = 0.0  # of the pod's deadline, until that is cut to fit
    go_at: float | None = None  # when a command that waited was let go
    started_at: float | None = None
    paused_at: float | None = None
    paused_for: float = 0.0
    announced: int | None = None  # the end of the hold that the log has a banner for
    ending: Exit | None = None  # why Corral has ended the pod. It has no code


_NOTE = TypeAdapter(Note)


def place_of(server: str, namespace: str, mode: str) -> str:
    return f"namespace {namespace} of {server} in {mode} mode"


class Notes:
    """They are not synced: without one, the pod itself still shows that its task was launched."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def any(self) -> bool:
        return any(self._folder.glob(f"*{NOTE}"))

    def check_place(self, place: str) -> None:
        """Raises `Refusal` if the last server had its pods elsewhere."""
        before = record.read_text() if (record := self._folder / _PLACE).exists() else ""
        if before not in ("", place):
            raise Refusal(
                f"Jobs are still under way in {before}, and the settings now mean {place}. "
                f"Change them back until the jobs end. If only the cluster's address has changed, remove {record}"
            )

    def open(self, tasks: set[str], place: str) -> None:
        """Drops those of other tasks, whose exits were committed just before a crash."""
        self._folder.mkdir(parents=True, exist_ok=True)
        if tasks:
            self.check_place(place)
        if not (record := self._folder / _PLACE).exists() or record.read_text() != place:
            record.write_text(place)
        for path in self._folder.iterdir():
            if path.name.partition(".")[0] not in tasks and path != record:
                path.unlink()

    def read(self, task: str) -> Note | None:
        try:
            return _NOTE.validate_python(json.loads(Path(self.path(task, NOTE)).read_bytes()))
        except FileNotFoundError:
            return None
        except (OSError, ValueError):
            return Note()

    def write(self, task: str, note: Note) -> None:
        try:
            Path(draft := self.path(task, ".new")).write_text(json.dumps(_NOTE.dump_python(note)))
            os.replace(draft, self.path(task, NOTE))
        except OSError as error:
            log.warning("Cannot keep the note of %s: %s", task, error.strerror)

    def remove(self, task: str) -> None:
        with suppress(OSError):
            os.unlink(self.path(task, NOTE))

    def path(self, task: str, ending: str) -> str:
        return f"{self._folder}/{task}{ending}"
