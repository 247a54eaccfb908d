"""The portal's scripts and styles. Those under `vendor` are brought in when the package is built."""

import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path

TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".txt": "text/plain"}
_FOLDER = Path(__file__).with_name("static")


@cache
def files() -> Mapping[str, Path]:
    return {str(path.relative_to(_FOLDER)): path for path in sorted(_FOLDER.rglob("*")) if path.suffix in TYPES}


@cache
def edition() -> str:
    """A part of their URLs, so that a browser may keep them for good."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in files().values())).hexdigest()[:10]
