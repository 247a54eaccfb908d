import asyncio
import base64
import json
import math
import os
import time
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest
from kubernetes_asyncio.config import incluster_config

from corral.backends.kubernetes.link import credentials, plugins
from corral.backends.kubernetes.link.kubeconfig import choose
from corral.backends.kubernetes.link.routes import Route
from corral.documents import dump
from corral.model.errors import Refusal
from tests.harness import alive, free_port
from tests.links import connected, connection_to, eventually, in_loop
from tests.relay import Relay

VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture(scope="module")
def space(control_plane):
    return control_plane.namespace(tenant=True)


@pytest.fixture
def write(control_plane, tmp_path):
    def write(user=None, cluster=None, name="config", **top):
        cluster = {"server": control_plane.url, "certificate-authority": str(control_plane.certificate)} | (
            cluster or {}
        )
        config = {
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "ada", "user": user or {}}],
            "contexts": [{"name": "work", "context": {"cluster": "lab", "user": "ada", "namespace": "vision"}}],
            "current-context": "work",
        }
        (tmp_path / "draft").write_text(dump([config | top]))
        return (tmp_path / "draft").replace(tmp_path / name)

    return write


@pytest.fixture
def plugin(write, tmp_path):
    """Makes a kubeconfig whose plugin runs a script in the test's folder, and notes each run in `runs`."""

    def plugin(script, **more):
        (tmp_path / "plugin").write_text(f'#!/bin/sh\ncd "$1"\necho $$ >> runs\n{script}\n')
        (tmp_path / "plugin").chmod(0o755)
        return write({"exec": {"command": "./plugin", "apiVersion": VERSION, "args": [str(tmp_path)], **more}})

    return plugin


def grant(folder, **status):
    (folder / "draft.json").write_text(json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status}))
    (folder / "draft.json").replace(folder / "grant.json")


def runs(folder):
    return (folder / "runs").read_text().split()


def encoded(text):
    return base64.b64encode(text.encode()).decode()


async def who(link):
    review = await link.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return review["status"]["userInfo"]["username"].rpartition(":")[2]


async def fault_of(link, words=""):
    """A call that goes on trying, once it has met a fault with these words."""
    call = asyncio.create_task(who(link))
    await eventually(lambda: link.fault and words in link.fault)
    return call


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@in_loop
async def test_a_kubeconfig_from_windows_works_with_its_keys_inside(control_plane, write, encoding):
    certificate, key = control_plane.client_certificate("ada")
    inside = {
        "certificate-authority": None,
        "certificate-authority-data": encoded(control_plane.certificate.read_text()),
    }
    path = write({"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}, inside)
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    async with connected(path) as link:
        assert (await who(link), link.namespace) == ("ada", "vision")


@in_loop
async def test_files_are_merged_as_kubectl_does_and_paths_are_relative_to_their_own(
    space, write, tmp_path, monkeypatch
):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/token").write_text(space.token + "\n")
    write(name="first", users=None)
    write({"tokenFile": "token"}, {"server": "https://127.0.0.1:1"}, "sub/second", **{"current-context": "other"})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/absent:~/first::{tmp_path}/sub/second")
    async with connected(None, namespace="speech") as link:
        assert (await who(link), link.namespace) == ("tenant", "speech")


@in_loop
async def test_in_a_pod_it_is_the_pods_account_whose_token_is_read_anew(control_plane, space, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(space.token)
    (tmp_path / "namespace").write_text("own")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(control_plane.certificate))
    monkeypatch.setattr(credentials, "REREAD", 0)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(urlsplit(control_plane.url).port))
    async with connected(None) as link:
        assert (await who(link), link.namespace) == ("tenant", "own")
        (tmp_path / "token").write_text(control_plane.namespace().token)
        while await who(link) != "admin":
            pass


@in_loop
async def test_a_token_that_is_replaced_on_disk_is_taken_up_but_another_context_is_not(space, write):
    async with connected(write({"token": "expired"})) as link:
        call = await fault_of(link, "does not accept the credentials")
        write({"token": space.token}, **{"current-context": "elsewhere"})
        assert (await call, link.fault) == ("tenant", None)


@in_loop
async def test_a_user_may_act_as_another(control_plane, write):
    async with connected(write({"token": control_plane.namespace().token, "as": "grace"})) as link:
        assert await who(link) == "grace"


@in_loop
async def test_the_servers_certificate_is_checked_by_the_stated_name_and_authority(control_plane, space, write):
    user, stranger = {"token": space.token}, encoded(control_plane.client_certificate("stranger")[0])
    for wrong in ({"tls-server-name": "other.test"}, {"certificate-authority-data": stranger}):
        async with connected(write(user, wrong)) as link:
            (await fault_of(link, "its certificate is not trusted")).cancel()
    unchecked = {"certificate-authority": None, "insecure-skip-tls-verify": True}
    for right in ({"tls-server-name": "kubernetes.default"}, unchecked):
        async with connected(write(user, right)) as link:
            assert await who(link) == "tenant"


@in_loop
async def test_a_proxy_carries_the_calls(control_plane, space, write):
    asked = []

    async def pour(reader, writer):
        with closing(writer):
            while piece := await reader.read(2**16):
                writer.write(piece)

    async def tunnel(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        back, onward = await asyncio.open_connection("127.0.0.1", urlsplit(control_plane.url).port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pour(reader, onward), pour(back, writer), return_exceptions=True)

    port = free_port()
    cluster = {
        "server": "https://localhost:1",
        "tls-server-name": "kubernetes",
        "proxy-url": f"http://127.0.0.1:{port}",
    }
    async with connected(write({"token": space.token}, cluster)) as link:
        call = await fault_of(link, f"the proxy 127.0.0.1:{port} cannot be reached")
        with closing(await asyncio.start_server(tunnel, "127.0.0.1", port)):
            assert (await call, asked) == ("tenant", [[b"CONNECT", b"localhost:1"]])


@pytest.mark.parametrize(
    ("host", "proxy"), [("lab.test", "http://127.0.0.1:3128"), ("192.0.2.7", None), ("127.0.0.1", None)]
)
def test_the_variables_name_a_proxy_as_they_do_for_kubectl(write, monkeypatch, host, proxy):
    monkeypatch.setenv("https_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("no_proxy", "192.0.2.0/24")
    assert Route.of(choose(str(write(cluster={"server": f"https://{host}"})), None, "/")).proxy == proxy


@in_loop
async def test_a_plugin_runs_once_for_all_calls_and_again_at_its_expiry(space, plugin, tmp_path, monkeypatch):
    end = time.time() + 600
    grant(tmp_path, token=space.token, expirationTimestamp=datetime.fromtimestamp(end, UTC).strftime("%FT%TZ"))
    script = 'echo "$KUBERNETES_EXEC_INFO" > "$NOTE"; cat grant.json'
    path = plugin(script, env=[{"name": "NOTE", "value": "info"}], provideClusterInfo=True)
    async with connected(path) as link:
        assert set(await asyncio.gather(*(who(link) for _ in range(5)))) == {"tenant"}
        told = json.loads((tmp_path / "info").read_text())["spec"]
        assert (len(runs(tmp_path)), told["interactive"], told["cluster"]["server"]) == (1, False, link.server)
        monkeypatch.setattr(time, "time", lambda: end + 1)
        assert (await who(link), await who(link), len(runs(tmp_path))) == ("tenant", "tenant", 2)


@in_loop
async def test_a_plugin_runs_again_after_a_401_and_may_give_a_certificate(control_plane, plugin, tmp_path, caplog):
    certificate, key = control_plane.client_certificate("grace")
    grant(tmp_path, clientCertificateData=certificate, clientKeyData=key)
    script = """[ "$(wc -l < runs)" = 1 ] && echo '{"status": {"token": "revoked"}}' || cat grant.json"""
    async with connected(plugin(script)) as link:
        assert (await who(link), len(runs(tmp_path)), caplog.text) == ("grace", 2, "")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'No\n  session' >&2; exit 3", "has failed with the exit code 3. It says: No session"),
        ("echo Welcome", "did not print an ExecCredential with a token or a certificate"),
        ("""echo '{"status": {"clientCertificateData": "a", "clientKeyData": "b"}}'""", "are not a pair"),
    ],
)
@in_loop
async def test_a_plugin_that_fails_is_named_and_tried_again(space, plugin, tmp_path, script, words):
    async with connected(plugin(f"cat grant.json 2>/dev/null && exit\n{script}")) as link:
        call = await fault_of(link, words)
        grant(tmp_path, token=space.token)
        assert await call == "tenant"


@in_loop
async def test_a_plugin_that_waits_for_a_browser_is_quoted_and_ended_in_time(space, plugin, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "PATIENCE", 0.05)
    monkeypatch.setattr(plugins, "TIME_LIMIT", 1)
    async with connected(
        plugin("cat grant.json 2>/dev/null && exit\necho Enter the code X7 >&2; exec sleep 600")
    ) as link:
        call = await fault_of(link, "It says: Enter the code X7")
        grant(tmp_path, token=space.token)
        assert (await call, any(map(alive, runs(tmp_path)))) == ("tenant", False)


@pytest.fixture
def issuer(control_plane, space):
    with closing(Relay(control_plane)) as one:
        one.answer("well-known", 200, {"token_endpoint": f"{one.url}/token"}, times=math.inf)
        one.answer("POST /token", 200, {"id_token": space.token, "refresh_token": "second"})
        yield one


def openid(issuer, **more):
    expired = "a." + base64.urlsafe_b64encode(b'{"exp": 1, "name": "???>>>"}').decode().rstrip("=") + ".c"
    config = {"client-id": "lab", "idp-issuer-url": issuer.url, "id-token": expired, "refresh-token": "first"}
    return {"auth-provider": {"name": "oidc", "config": config | more}}


@in_loop
async def test_an_oidc_token_is_renewed_and_kubectl_gets_the_next_one(control_plane, issuer, write):
    path = write(openid(issuer, **{"idp-certificate-authority": str(control_plane.certificate)}))
    path.write_text("# mine\n" + path.read_text())
    path.chmod(0o600)
    async with connected(path) as link:
        assert await who(link) == "tenant"
    assert parse_qs(issuer.seen("POST")[0].body.decode())["refresh_token"] == ["first"]
    assert "tenant" in control_plane.out("auth", "whoami", "--kubeconfig", str(path))
    text = path.read_text()
    assert (text[:6], "second" in text, os.stat(path).st_mode & 0o777) == ("# mine", True, 0o600)


@in_loop
async def test_a_refresh_token_goes_to_no_issuer_that_is_not_trusted(issuer, write):
    async with connected(write(openid(issuer))) as link:
        (await fault_of(link, "its certificate is not trusted")).cancel()
    assert issuer.requests == []


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"current-context": "wrk"}, 'has no context "wrk". Did you mean "work"?'),
        ({"current-context": ""}, 'names no current context. Its contexts are "work".'),
        ({"users": []}, 'has no user "ada". It has no users.'),
        ({"clusters": {"lab": 1}}, "clusters must be a list"),
        ({"kind": "Pod"}, "is not a kubeconfig"),
        ({"cluster": {"server": None}}, 'The cluster "lab" lacks server.'),
        ({"cluster": {"server": "https://lab:port"}}, "server is not an address"),
        ({"cluster": {"certificate-authority": "absent.pem"}}, "absent.pem: No such file or directory."),
        ({"cluster": {"certificate-authority-data": "DATA+OMITTED"}}, "is not the base64 of a whole PEM file"),
        ({"cluster": {"certificate-authority-data": encoded("-----END CERTIFICATE-----")}}, "authority is damaged"),
        ({"cluster": {"proxy-url": "socks5://ada:hush@127.0.0.1:1"}}, "proxy-url must be an http:// or https://"),
        ({"user": {"token": ["hush"]}}, 'The user "ada" has a value of the wrong kind for token.'),
        ({"user": {"token": "hush\nhush"}}, "has a line break"),
        ({"user": {"client-key-data": encoded("hush -----END ")}}, "are not a pair"),
        ({"user": {"auth-provider": {"name": "gcp"}}}, 'retired the auth-provider "gcp"'),
        (
            {"user": {"exec": {"command": "absent", "apiVersion": VERSION, "installHint": "Get\nit."}}},
            "program. Get it.",
        ),
        ({"user": {"exec": {"command": "sh", "apiVersion": VERSION, "interactiveMode": "Always"}}}, "wants a terminal"),
        (None, "There is no kubeconfig at"),
        (b"", "names no current context. It has no contexts."),
        (b"users:\n- name: a\n\ttoken: hush\n", "config:3: This is not valid YAML."),
        (b"<html><body>Sign in</body></html>", "not a kubeconfig, but a web page"),
        (b"\x7fELF\0\0\xff", "binary file"),
    ],
)
def test_a_kubeconfig_that_cannot_work_gets_one_message_without_its_secrets(write, tmp_path, parts, words):
    if isinstance(parts, dict):
        write(**parts)
    elif parts is not None:
        (tmp_path / "config").write_bytes(parts)
    with pytest.raises(Refusal) as caught:
        connection_to(tmp_path / "config")
    message = str(caught.value)
    assert words in message
    assert (str(tmp_path / "config") in message, "hush" in message, "\n" in message) == (True, False, False)
