"""LSF's `blaunch` for an image, which has no Corral. `blaunch.sh` reaches the job's other pods with ssh."""

import shlex
from functools import cache
from pathlib import Path

PROGRAM = "blaunch"  # the variable that names the file, and so the file's name
STEP = f'export PATH="$PATH:${{{PROGRAM}%/*}}"'


def files(own_host: str) -> dict[str, str]:
    return {PROGRAM: f"#!/bin/sh\ncorral_own={shlex.quote(own_host)}\n{_program()}"}


@cache
def _program() -> str:
    return Path(__file__).with_suffix(".sh").read_text()
