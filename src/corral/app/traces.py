"""The tasks that a home shows to be under way, without its database or a backend."""

from pathlib import Path

from corral.backends.local import claims
from corral.wire.home import Home


def claims_in(home: Home) -> set[str]:
    return claims.made(Path(home.tasks))


def pods_in(home: Home) -> set[str]:
    """By the notes of the Kubernetes backend, whose packages may not be installed."""
    return {note.stem for note in Path(home.path).glob("pods/*.note")}
