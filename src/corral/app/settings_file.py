"""`corral.yaml` as the server read it at its start."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from corral.config import read_config
from corral.config.sharing import parse_database
from corral.documents import MAX_BYTES
from corral.model.errors import Refusal
from corral.wire import release
from corral.wire.home import DATABASE

_RESTART_ALL = "restart each server, the leader last"


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = self._read(MAX_BYTES)
        self.settings = read_config(self._content, str(path))
        if not self.settings.database and (url := os.environ.get(DATABASE, "").strip()):
            try:
                self.settings = replace(self.settings, database=parse_database(url))
            except Refusal as refusal:
                raise Refusal(f"{DATABASE} {refusal}") from None
        if self.settings.failover and not self.settings.database:
            raise Refusal(f"{path}: failover needs PostgreSQL. Set database, or {DATABASE}, to its URL.")

    def notices(self) -> list[str]:
        if self.settings.failover:  # where that command is refused, and a standby may be as far behind
            return [one.replace("corral server restart", _RESTART_ALL) for one in self._notices()]
        return self._notices()

    def _notices(self) -> list[str]:
        if release.is_replaced():
            return [release.REPLACED]
        with suppress(Refusal):
            if self._read(len(self._content)) == self._content:
                return []
        return [f"{self.path} has changed since the server started. To apply it: corral server restart"]

    def _read(self, expected: int) -> bytes:
        """One byte more than that, if there is one. Each submit asks, and Python reserves room for all of it."""
        try:
            with self.path.open("rb") as file:
                return file.read(expected + 1)
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise Refusal(f"{self.path}: {error.strerror}.") from None
