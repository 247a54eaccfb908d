"""A job's ports in the browser."""

import json
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.harness import CLUSTER, free_port, until
from tests.portal.port_calls import ask, enter, fetch
from tests.portal.visitors import PASSWORD

SHARED = "portal.lab.test"  # a name of the server that is not localhost


def serving(person):
    command = [sys.executable, str(Path(__file__).with_name("job_server.py"))]
    job = person.client.submit(command, folder=person.folder, env={"PORT_FILE": "port"})
    return job.ref, person.lines("port")[0]


def talk(origin, cookie, source=None):
    link = socket.create_connection(("127.0.0.1", urlsplit(origin).port))
    options = {"additional_headers": {"Cookie": cookie}, "subprotocols": ["chat"], "max_size": None}
    return connect(f"ws{origin[4:]}/talk", sock=link, origin=source or origin, **options)


def is_shut(origin, cookie):
    with suppress(ConnectionError):
        return fetch(origin + "/", Cookie=cookie).status == 403
    return True


@pytest.mark.parametrize("host", ["127.0.0.1", SHARED])
def test_a_port_is_carried_for_the_one_browser_that_opened_it(site, host):
    job, port = serving(person := site.person())
    origin, cookie = enter(link := json.loads(ask(person, job, port, host).data)["go"])
    assert urlsplit(origin).hostname.endswith(SHARED if host == SHARED else ".localhost")
    assert (urlsplit(origin).port == urlsplit(person.env["CORRAL_URL"]).port) == (host != SHARED)
    strangers = [fetch(link), fetch(origin + "/"), fetch(origin + "/", Cookie=cookie + "0")]
    strangers.append(fetch(origin + "/api/v1/me", Authorization=f"Bearer {person.token}"))
    strangers.append(fetch(origin + "/x", "POST", Cookie=cookie, Origin=f"http://{host}:1"))
    strangers.append(fetch(origin + "/x", Cookie=cookie, Sec_Fetch_Site="same-site", Sec_Fetch_Dest="iframe"))
    assert [one.status for one in strangers] == [403] * 6

    wishes = ["corral_1=x", "=corral_1=x", "corral_1", "plain=1; Domain=lab.test", "login=1; HttpOnly"]
    wishes = [*(("Set-Cookie", one) for one in wishes), ("Clear-Site-Data", '"*"')]
    target = "/a%2Fb?" + urlencode([*wishes, ("Location", f"http://localhost:{port}/next")])
    answer, hidden = fetch(origin + target, Cookie=cookie), cookie.partition("=")[0] + ".login=1"
    assert answer.headers.get_all("Set-Cookie") == ["plain=1", f"{hidden}; HttpOnly"]
    assert (answer.getheader("Clear-Site-Data"), answer.getheader("Location")) == (None, f"{origin}/next")
    assert json.loads(answer.data)["target"] == target
    jar = f"corral_1=portal; {cookie}; plain=1; {hidden}; corral_other.login=2"
    seen = json.loads(fetch(origin + "/x", "POST", Cookie=jar, Origin=origin).data)
    assert (seen["cookie"], seen["host"], seen["origin"][7:]) == ("plain=1; login=1", *[f"localhost:{port}"] * 2)

    data = os.urandom(3 * 2**20)
    for body in (data, iter([data[:5], data[5:]])):
        assert fetch(origin + "/x", "PUT", body, Cookie=cookie).data == data
    assert fetch(origin + "/x", "HEAD", Cookie=cookie).status == 200
    with pytest.raises(InvalidStatus, match="403"), talk(origin, cookie, f"http://{host}:1"):
        pass
    with talk(origin, cookie) as socket_:
        for message in ("é", data):
            socket_.send(message)
            assert (socket_.recv(60), socket_.subprotocol) == (message, "chat")
        socket_.send("bye")
        with pytest.raises(ConnectionClosed, match="4001"):
            socket_.recv(60)

    assert enter(json.loads(ask(person, job, port, host).data)["go"]) == (origin, cookie)
    with talk(origin, cookie) as socket_:
        if host == SHARED:
            person.client.stop(job)
        else:
            person.client.revoke_token("test")
        with pytest.raises(ConnectionClosed):
            socket_.recv(60)
    until(lambda: is_shut(origin, cookie))


def test_it_says_why_a_port_does_not_open(site):
    job = (person := site.person()).submit("sleep 600")
    origin, cookie = enter(json.loads(ask(person, job, port := free_port()).data)["go"])
    answer = fetch(origin + "/", Cookie=cookie)
    assert (answer.status, answer.getheader("Refresh")) == (502, "3")
    assert f"Nothing listens on port {port}".encode() in answer.data
    assert b"is not a port" in ask(person, job, "65536").data
    proxied = {"host": SHARED, "X_Forwarded_For": "192.0.2.1"}
    page = ask(person, job, port, method="GET", **proxied).data.decode()
    assert (f"<pre>corral forward {job} {port}</pre>" in page, "Open it" in page) == (True, False)
    assert ask(person, job, port, **proxied).status == 409


def test_behind_a_proxy_a_wildcard_domain_carries_the_ports(make_site):
    job, port = serving(person := make_site(CLUSTER + "port_url: https://*.Jobs.test\n").person())
    link = json.loads(ask(person, job, port, SHARED, X_Forwarded_For="192.0.2.1").data)["go"]
    at, origin = urlsplit(person.env["CORRAL_URL"]).port, link.partition("/.corral")[0]
    assert origin.startswith("https://")
    assert origin.endswith(".jobs.test")
    assert "Secure" in (cookie := fetch(link, at=at).getheader("Set-Cookie"))
    assert b"The job's page" in fetch(origin + "/", at=at, Cookie=cookie.partition(";")[0], Origin=origin).data


MISCHIEF = """async ([portal, job, cookie]) => {
  const tried = (url, options) => fetch(portal + url, { credentials: "include", ...options });
  const socket = new WebSocket(`ws${portal.slice(4)}/api/v1/jobs/${job}/stream`);
  const opened = new Promise((resolve) => (socket.onopen = socket.onerror = (event) => resolve(event.type)));
  await tried(`/api/v1/jobs/${job}/stop`, { method: "POST", mode: "no-cors" });
  await tried("/sign-out", { method: "POST", mode: "no-cors" });
  const seen = {
    page: await tried("/profile").then((answer) => answer.text(), () => "refused"),
    socket: await opened,
    own: [window.opener, document.cookie, localStorage.length, (await (await fetch("/x")).json()).cookie],
  };
  for (const rest of ["path=/", "path=/jobs", "path=/; domain=lab.test"]) document.cookie = `${cookie}; ${rest}`;
  return seen;
}"""


def test_a_jobs_page_on_the_portals_host_cannot_act_as_the_user(site, visit):
    visitor = visit(site, sign_in=False)
    job, port = serving(visitor.shell)
    site.person(other := f"other{os.urandom(4).hex()}", password=PASSWORD)
    signed = fetch(visitor.url + "/sign-in", "POST", urlencode({"user": other, "password": PASSWORD}))
    visitor.url = visitor.url.replace("127.0.0.1", SHARED)
    page = visitor.go("/sign-in")
    page.get_by_label("User").fill(visitor.shell.name)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    visitor.go(f"/jobs/{job}/terminal").get_by_label("Port", exact=True).fill(port)
    expect(page.get_by_role("button", name="Open a shell")).to_be_visible()  # it was not reached by a click
    with page.context.expect_page() as opened:
        page.keyboard.press("Enter")
    expect(opened.value.get_by_role("heading", name="The job's page")).to_be_visible()

    seen = opened.value.evaluate(MISCHIEF, [visitor.url, job, signed.getheader("Set-Cookie").partition(";")[0]])
    assert seen == {"page": "refused", "socket": "error", "own": [None, "", 0, None]}
    assert site.client.job(job).state == "running"
    expect(visitor.go(f"/jobs/{job}/port?port={port}").get_by_role("button", name="Open it")).to_be_visible()
    expect(page.locator("html")).to_have_attribute("data-user", visitor.shell.name)
    assert (page.evaluate("document.cookie"), visitor.barriers()) == ("", [])
