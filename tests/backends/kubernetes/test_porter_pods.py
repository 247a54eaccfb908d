"""A porter's own processes, outside any pod."""

import os
import subprocess

import pytest

from corral.backends.kubernetes.names import Names
from corral.backends.kubernetes.volumes import porter_pods
from corral.config.kubernetes import KubernetesSection


def test_a_porter_ends_by_itself_but_not_while_a_program_runs_in_it():
    name, pipes = os.urandom(8).hex(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = porter_pods.porter_pod(name, "data", Names("one"), KubernetesSection(), None)["spec"]["containers"][0]
    # The clock is faked: the first wait has no end, and each later one is over at once.
    clock = f"door.settimeout({porter_pods.FORSAKEN})"
    command = [word.replace(clock, "print(flush=True)") for word in command["command"]]
    command = [word.replace(".recv(1)", ".recv(1); door.settimeout(0)") for word in command]
    with subprocess.Popen(command, **pipes) as main:
        try:
            main.stdout.readline()
            with subprocess.Popen(porter_pods.holding(name, "print(flush=True); input()"), **pipes) as program:
                program.stdout.readline()
                assert main.poll() is None
                program.stdin.write(b"\n")
            assert main.wait(60) == 0
        finally:
            main.kill()


@pytest.mark.parametrize(
    ("status", "why"),
    [
        ({}, "no node has taken it up"),
        ({"conditions": [{"status": "False", "message": "0/2 nodes are available"}]}, "0/2 nodes are available"),
        ({"containerStatuses": [{"state": {"waiting": {"reason": "ContainerCreating"}}}]}, "ContainerCreating"),
        ({"containerStatuses": [{"state": {"running": {}}}]}, None),
    ],
)
def test_a_porter_that_waits_has_a_reason(status, why):
    assert porter_pods.hindrance({"metadata": {}, "status": status}, "data") == why
