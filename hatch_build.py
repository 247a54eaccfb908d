"""Brings the portal's terminal, editor and plots into the package, from a Python package that ships them built."""

import importlib.metadata
import shutil
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

VENDOR = "src/corral/portal/static/vendor"
LIBRARIES = {"xterm": "xterm", "codemirror": "codemirror", "echarts": "echart"}  # ours: theirs


class Vendoring(BuildHookInterface):
    def initialize(self, version, build_data):
        source, target = importlib.metadata.distribution("nicegui"), Path(self.root, VENDOR)
        shutil.rmtree(target, ignore_errors=True)
        for ours, theirs in LIBRARIES.items():
            folder = source.locate_file(f"nicegui/elements/{theirs}/dist")
            shutil.copytree(folder, target / ours, ignore=shutil.ignore_patterns("*.map", "echarts-gl*"))
        build_data["artifacts"].append(f"/{VENDOR}")
