"""The person's web browser."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from html import escape
from pathlib import Path

from corral.wire.home import Home

_STALE = 600  # seconds, by when the link in a file has expired


def is_at_hand() -> bool:
    """Only one with a window of its own, and on the screen that the person is at."""
    has_screen = sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return bool(os.environ.get("BROWSER") or (has_screen and "SSH_CONNECTION" not in os.environ))


def show(link: str) -> bool:
    """Returns False if no browser would start. Some do not return until they are closed, so none is waited for."""
    program = "import sys, webbrowser; sys.exit(not webbrowser.open_new_tab(sys.argv[1]))"
    quiet, command = subprocess.DEVNULL, [sys.executable, "-I", "-c", program, link]
    try:
        return subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True).wait(1) == 0
    except subprocess.TimeoutExpired:
        return True
    except OSError:
        return False


def show_privately(link: str) -> bool:
    """Every account can read a browser's arguments, so it gets a private file that leads to the link."""
    try:
        (home := Home()).create()
        for old in Path(home.path).glob("open-*.html"):
            with suppress(FileNotFoundError):
                if old.stat().st_mtime < time.time() - _STALE:
                    old.unlink()
        with tempfile.NamedTemporaryFile("w", prefix="open-", suffix=".html", dir=home.path, delete=False) as file:
            file.write(
                f'<!doctype html><title>Corral</title><meta http-equiv="refresh" content="0;url={escape(link)}">'
                f'<a href="{escape(link)}">Go to Corral</a>'
            )
    except OSError:
        return False
    return show(Path(file.name).as_uri())
