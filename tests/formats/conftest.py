import os
import subprocess

import pytest

from corral.documents import dump
from corral.formats import read_jobs


@pytest.fixture
def job_of():
    def read(text):
        reading = read_jobs(text)
        assert reading.errors == ()
        [job] = reading.jobs
        return job

    return read


@pytest.fixture
def openpai():
    """The text of a small OpenPAI job. `role` adds keys to its role, `train`, and the rest to the top level."""

    def text(*commands, role=None, **keys):
        train = {
            "dockerImage": "image",
            "resourcePerInstance": {"cpu": 1, "memoryMB": 512, "gpu": 0},
            "commands": list(commands or ["true"]),
        }
        image = {"name": "image", "type": "dockerimage", "uri": "ubuntu:24.04"} | keys.pop("image", {})
        head = {"protocolVersion": 2, "name": "trial", "type": "job"}
        prerequisites = [image, *keys.pop("prerequisites", ())]
        return dump([head | {"prerequisites": prerequisites, "taskRoles": {"train": train | (role or {})}} | keys])

    return text


@pytest.fixture
def run(tmp_path):
    """Runs a job's first role as a backend does. Returns its exit code and the lines of its output."""

    def run_role(job):
        role = job.roles[0]
        script = tmp_path / "script.sh"
        script.write_text(job.reveal(role.script or ""))
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PAI_WORK_DIR": str(tmp_path)}
        env |= {name: job.reveal(value) for name, value in role.env.items()}
        command = role.command or ("bash", "-e", "-o", "pipefail", script)
        done = subprocess.run(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True, timeout=60)
        return done.returncode, done.stdout.splitlines()

    return run_role
