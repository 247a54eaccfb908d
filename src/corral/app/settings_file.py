"""`corral.yaml` as the server read it at its start."""

from contextlib import suppress
from pathlib import Path

from corral.config import read_config
from corral.documents import MAX_BYTES
from corral.model.errors import Refusal


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = self._read()
        self.settings = read_config(self._content, str(path))

    def notices(self) -> list[str]:
        with suppress(Refusal):
            if self._read() == self._content:
                return []
        return [f"{self.path} has changed since the server started. To apply it: corral server restart"]

    def _read(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                return file.read(MAX_BYTES + 1)
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise Refusal(f"{self.path}: {error.strerror}.") from None
