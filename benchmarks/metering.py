"""What measuring running tasks costs the server. Exits with 1 if that is over 2% of a core.

    python benchmarks/metering.py [--tasks N] [--seconds N]

It measures the `corral` that is installed beside this Python, on a server of its own in a scratch folder. The figure
is the server's CPU time, against the time that passes while the tasks sleep.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from corral import Client

CORRAL = str(Path(sys.executable).with_name("corral"))
MOST = 0.02


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=120)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        Path(home, "corral.yaml").write_text(f"nodes: [{{name: a, cpus: {options.tasks}}}]\ncontainer_engine: none\n")
        client, env = Client(home=home), os.environ | {"CORRAL_HOME": home, "CORRAL_URL": ""}
        command = [CORRAL, "submit", "--replicas", str(options.tasks), "--", "sleep", "1d"]
        job = subprocess.check_output(command, env=env, text=True).strip()
        try:
            while client.job(job).state != "running":
                time.sleep(1)
            server = psutil.Process(client.server().pid)
            before = sum(server.cpu_times()[:2])
            time.sleep(options.seconds)
            share = (sum(server.cpu_times()[:2]) - before) / options.seconds
            samples = len(client.use(job, task="main.0").ends)
        finally:
            client.wait(client.stop(job))
            subprocess.run([CORRAL, "server", "stop"], env=env, capture_output=True, check=False)
    print(f"{options.tasks:,} tasks: {share:.2%} of a core, and {samples} samples in {options.seconds:g} s")
    return share > MOST


if __name__ == "__main__":
    sys.exit(main())
