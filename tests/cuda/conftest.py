"""These tests need an NVIDIA GPU that nothing else uses, and a CUDA build of PyTorch. `make cuda` runs them."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import Site, until

collect_ignore_glob = [] if os.environ.get("CORRAL_CUDA") == "1" else ["*"]


class GpuSite(Site):
    """It detects the machine, and has its first GPU alone."""

    nursery = None  # its servers start as a user's do

    def __init__(self, root, alerts="{every: 1s}"):
        super().__init__(root, f"stop_grace: 2s\ncontainer_engine: none\nalerts: {alerts}\n")
        self.env |= {"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID", "NCCL_SOCKET_IFNAME": "lo"}
        self.out("server", "start")

    @staticmethod
    def load(share, manner):
        return sys.executable, str(Path(__file__).with_name("load.py")), str(share), manner

    def on_gpu(self, *command, flags=()):
        return self.out("submit", "--gpus", "1", *flags, "--", *command).strip()

    def begin(self, share, manner, *flags):
        """A job, once it has that share of the GPU's memory."""
        job = self.on_gpu(*self.load(share, manner), flags=flags)
        until(lambda: b"ready" in b"".join(self.client.logs(job)) or self.client.job(job).ended)
        assert not self.client.job(job).ended, self.out("logs", job)
        return job

    def outsider(self, *command):
        self._spawned.append(subprocess.Popen(command, env=self.env, cwd=self.folder, stdout=subprocess.PIPE))
        assert self._spawned[-1].stdout.readline() == b"ready\n"
        return self._spawned[-1]

    @staticmethod
    def smi(field):
        """What NVIDIA's own tool says."""
        words = ["nvidia-smi", "--id=0", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
        return subprocess.check_output(words, text=True).strip()


@pytest.fixture
def gpu_site(tmp_path):
    if not (shutil.which("nvidia-smi") and importlib.util.find_spec("torch")):
        pytest.fail("This needs NVIDIA's driver, and PyTorch in the tests' environment.")
    made = []

    def make(**options):
        made.append(GpuSite(tmp_path / str(len(made)), **options))
        return made[-1]

    yield make
    for one in made:
        one.close()
