"""The server's settings, and how they are read from `corral.yaml`."""

from corral.config.reader import read_config
from corral.config.settings import NodeSettings, Settings

__all__ = ["NodeSettings", "Settings", "read_config"]
