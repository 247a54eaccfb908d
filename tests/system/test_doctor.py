import json
import subprocess

import pytest

from tests.harness import CLUSTER, ROOT, need
from tests.machine import need_root


def examine(site):
    done = site.run("doctor", "--json")
    return done.returncode, {check["name"]: check for check in json.loads(done.stdout)}


def test_it_names_a_gpu_that_has_fallen_off_the_bus_and_starts_no_server(make_site, tmp_path):
    need("gcc")
    library = tmp_path / "libnvidia-ml.so.1"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, ROOT / "tests/backends/fake_nvml.c"], check=True)
    site = make_site(CLUSTER + f"logs: {tmp_path}/logs\n")
    site.env["LD_LIBRARY_PATH"] = str(tmp_path)
    code, checks = examine(site)
    states = [checks[name]["status"] for name in ("configuration", "driver", "gpu 0", "gpu 1", "nodes", "containers")]
    assert (code, states) == (1, ["ok", "ok", "ok", "failed", "warning", "warning"])
    assert "declares 8 GPUs, and 2 can be seen" in checks["nodes"]["message"]
    assert checks["logs disk"]["message"].startswith(f"{tmp_path}/logs has ")
    assert not (site.home / "corral.db").exists()


def test_it_names_the_line_of_a_bad_setting(make_site):
    code, checks = examine(make_site("debug_hold: 7d\ndiagnosis:\n- {code: x, message: y, pattern: '('}\n"))
    assert (code, "disk" in checks) == (1, True)
    assert "corral.yaml:3: pattern" in checks["configuration"]["message"]


def test_a_cgroup_that_is_none_fails_the_check_and_the_start(make_site, tmp_path):
    site = make_site(CLUSTER + f"cgroup: {tmp_path}\n")
    assert examine(site)[1]["memory limits"]["status"] == "failed"
    assert "not a cgroup of version 2" in site.refused("ls")


def test_it_tries_the_database_and_shows_no_password(make_site, postgres, postgres_server):
    site = make_site(CLUSTER + f"database: {postgres}\n")
    assert examine(site)[1]["database"]["message"].endswith("holds no site yet.")
    assert postgres_server.sql(postgres, "SELECT * FROM pg_tables WHERE schemaname = 'public'") == []
    (site.home / "corral.yaml").write_text(CLUSTER + f"database: {postgres.replace('@', 'typo@')}\n")
    code, checks = examine(site)
    assert (code, "password authentication failed" in checks["database"]["message"]) == (1, True)
    assert "typo" not in str(checks)


@pytest.mark.parametrize(("name", "status"), [("nobody", "ok"), ("root", "failed"), ("no-such-account", "failed")])
def test_the_guests_account_must_exist_and_be_unprivileged(make_site, name, status):
    need_root()
    found = examine(make_site(CLUSTER + f"guest_account: {name}\n"))[1]["guests"]
    assert (found["status"], name in found["message"]) == (status, True)


def test_root_is_told_that_each_account_has_its_own_engine(machine):
    code, checks = examine(machine.site)
    assert (code, checks["guests"]["status"]) == (1, "ok")  # podman does not work for root here
    assert "That is for root's jobs" in checks["containers"]["advice"]
