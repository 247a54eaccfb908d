import shlex

import pytest

from corral.formats import read_bsub
from corral.model.habits import LsfSettings, Surroundings


@pytest.fixture
def bsub():
    """Reads `bsub LINE`. Without a script, the command `work` follows the line."""

    def read(line, script=None, unit="MB", per="host", **surroundings):
        arguments = shlex.split(line) + ["work"] * (script is None)
        content = script.encode() if isinstance(script, str) else script
        return read_bsub(arguments, content, Surroundings(LsfSettings(unit, per), **surroundings))

    return read
