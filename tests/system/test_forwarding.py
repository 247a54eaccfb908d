"""`corral forward`."""

import random
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.harness import until
from tests.inside import REVERSER, exchange, idle_job, through_url


def local_port(forward):
    return int(re.match(r"http://127\.0\.0\.1:(\d+) ", forward.stdout.readline())[1])


@pytest.mark.parametrize("remote", [False, True])
def test_many_connections_are_carried_until_the_job_ends(site, monkeypatch, remote):
    job = site.client.submit([sys.executable, "-c", REVERSER], folder=site.folder).ref
    (port,) = site.lines("port")
    monkeypatch.setattr(site, "env", through_url(site) if remote else site.env)
    forward = site.spawn("forward", job, f":{port}", f"0:{port}")
    ports = [local_port(forward), local_port(forward)] * 20
    sent = [random.Random(seed).randbytes(seed * 70_000) for seed in range(40)]
    with ThreadPoolExecutor(40) as pool:
        assert list(pool.map(exchange, ports, sent)) == [data[::-1] for data in sent]
    site.client.stop(job)
    assert (forward.wait(60), forward.stderr.read().splitlines()[1:]) == (0, [f"Job {job} has ended."])


def test_a_port_is_found_by_its_name(site):
    serve = f"{sys.executable} -m http.server -b 127.0.0.1 $PAI_PORT_LIST_main_0_web"
    text = f"""
protocolVersion: 2
name: web
type: job
prerequisites: [{{type: dockerimage, name: image, uri: none}}]
taskRoles:
  main:
    dockerImage: image
    resourcePerInstance: {{cpu: 1, memoryMB: 256, gpu: 0, ports: {{web: 1}}}}
    commands: ["{serve}"]
"""
    job = site.out("submit", "--no-image", site.write("web.yaml", text)).strip()
    site.reaches(job, "running")
    port = local_port(site.spawn("forward", job, "web"))

    def page():
        with suppress(OSError):
            return exchange(port, b"GET / HTTP/1.0\r\n\r\n")

    assert b"web.yaml" in until(page)
    assert "named ports are: " in site.refused("forward", job, "wbe")


def test_a_port_where_nothing_listens_is_named_and_forwarding_goes_on(site):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        forward = site.spawn("forward", idle_job(site)[0], f":{(port := closed.getsockname()[1])}")
        with socket.create_connection(("127.0.0.1", local_port(forward))) as link:
            assert link.recv(1) == b""
        assert "Forwarding" in forward.stderr.readline()
        assert (str(port) in forward.stderr.readline(), forward.poll()) == (True, None)


def test_bad_and_busy_ports_are_refused(site):
    job, _ = idle_job(site)
    for text in ("0", "70000", "a:1", "1:", "0.0.0.0:1:1", "²"):
        assert "is not a port" in site.refused("forward", job, text)
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "already in use" in site.refused("forward", job, str(busy.getsockname()[1]))
