"""Schemathesis on the native API. FUZZ_EXAMPLES and FUZZ_SEED make a longer or another campaign."""

import os
import subprocess

import pytest

from tests.harness import BIN, CLUSTER, need, until

# What it makes up must neither run nor be sent anywhere: no disk has that much room, and no address is allowed.
INERT = """
thresholds: {disk_free: 1000Ti}
notifications: {allow: []}
limits: {requests_per_second: 1000000}
"""
HOOKS = """
import os
import schemathesis


@schemathesis.hook
def before_call(context, case, kwargs):
    # Nor may it make a folder of this machine a volume, or name a repository that could be reached.
    if isinstance(case.body, dict) and str(case.body.get("path")).lstrip().startswith("/"):
        case.body["path"] = os.getcwd() + "/shelf"
    if isinstance(case.body, dict) and isinstance(options := case.body.get("options"), dict) and options.get("git"):
        options["git"] = "http://127.0.0.1:1/x.git"
    if isinstance(case.body, dict) and case.body.get("follow"):  # a job that never starts is followed for ever
        case.body["follow"] = False
    (case.query or {}).pop("follow", None)
    if case.path.endswith("/wait"):
        case.query = {"timeout": 0}
"""
SETTINGS = """
[parameters]
{parameters}
"""


@pytest.mark.timeout(3600 if "FUZZ_EXAMPLES" in os.environ else 400)
@pytest.mark.parametrize("aimed", [False, True], ids=["made-up names", "real names"])
def test_no_request_gets_a_5xx(make_site, aimed):
    need("schemathesis", module=True)
    site = make_site(CLUSTER + INERT)
    until(lambda: all(node.state == "overloaded" for node in site.client.nodes()))
    admin, _ = site.person(admin=True), site.person("ada", ["vision"])
    site.out("volume", "create", "data")
    names = {"job": admin.submit("true"), "user": "ada", "group": "vision", "queue": "short", "volume": "data"}
    (site.folder / "shelf").mkdir()
    site.write("hooks.py", HOOKS)
    parameters = "\n".join(f'"path.{name}" = "{value}"' for name, value in names.items() if aimed)
    site.write("schemathesis.toml", SETTINGS.format(parameters=parameters))
    url = admin.env["CORRAL_URL"]
    command = [BIN / "schemathesis", "run", f"{url}/api/v1/openapi.json", "-H", f"Authorization: Bearer {admin.token}"]
    command += ["--checks", "not_a_server_error", "--suppress-health-check", "all", "--warnings", "off", "--no-shrink"]
    command += ["--seed", os.environ.get("FUZZ_SEED", "1"), "--max-examples", os.environ.get("FUZZ_EXAMPLES", "5")]
    command += ["--phases", "examples,coverage,fuzzing" if "FUZZ_EXAMPLES" in os.environ else "examples,fuzzing"]
    command += ["--exclude-operation-id", "sign_out"]
    if aimed:  # the other routes would get the very same requests again
        command += ["--include-path-regex", rf"\{{({'|'.join(names)})\}}"]
    done = subprocess.run(
        command, cwd=site.folder, env=site.env | {"SCHEMATHESIS_HOOKS": "hooks"}, capture_output=True, text=True
    )
    print(done.stdout[-20000:] + done.stderr)
    assert done.returncode == 0
    assert admin.client.me().admin  # so it was not turned away at the gate
    assert "Traceback" not in (site.home / "server.log").read_text()
