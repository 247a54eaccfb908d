"""Against a real SMTP server and a real web server, both on loopback."""

import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.harness import CLUSTER, free_port, until

PASSWORD = "p&ss w/rd"


class Mailbox:
    def __init__(self):
        self.port, self.mails = free_port(), []
        self._controller = None

    def open(self):
        def check(server, session, envelope, mechanism, login):
            return AuthResult(success=(login.login, login.password) == (b"bot", PASSWORD.encode()), handled=False)

        options = {"authenticator": check, "auth_required": True, "auth_require_tls": False}
        self._controller = Controller(self, "127.0.0.1", self.port, **options)
        self._controller.start()
        return self

    def close(self):
        if self._controller:
            self._controller.stop()

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def subjects(self, count):
        until(lambda: len(self.mails) >= count)
        return [mail["Subject"] for mail in self.mails]

    def settings(self, more=""):
        server = f"host: 127.0.0.1, port: {self.port}, security: none, username: bot, password: '{PASSWORD}'"
        return CLUSTER + f"notifications:\n  email: {{{server}, from: corral@lab.test}}\n{more}"


@pytest.fixture
def mailbox():
    yield (box := Mailbox())
    box.close()


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/silent":
                server.released.wait()
            server.posts.append((self.path, body))
            self.send_response(307 if self.path == "/moved" else 200)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.posts, server.url, server.released = [], f"json://127.0.0.1:{server.server_port}", threading.Event()
    threading.Thread(target=server.serve_forever).start()
    yield server
    server.released.set()
    server.shutdown()
    server.server_close()


pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")


def test_a_user_gets_mail_on_the_occasions_they_chose(make_site, mailbox):
    site = make_site(mailbox.open().settings())
    site.out("notify", "set", "ada+gpu@lab.test", "--on", "start,failure")
    site.run("run", "--name", "fine", "--", "true")
    site.run("run", "--name", "<b>größe</b>", "--", "sh", "-c", "echo 'ValueError: <i>no</i>' >&2; exit 3")
    assert mailbox.subjects(3) == [
        "Job 1 (fine) has started",
        "Job 2 (<b>größe</b>) has started",
        "Job 2 (<b>größe</b>) failed",
    ]
    mail = mailbox.mails[-1]
    assert (mail["To"], mail["From"], mail.get_content_type()) == (
        "ada+gpu@lab.test",
        "Corral <corral@lab.test>",
        "text/plain",
    )
    assert "ValueError: <i>no</i>" in mail.get_content()


def test_the_owner_hears_when_a_hold_starts_and_before_it_ends(make_site, mailbox):
    site = make_site(mailbox.open().settings())
    site.submit("exit 3", "--name", "x", "--debug-hold", "6s", "--notify", "ada@lab.test")
    began, ending, ended = mailbox.subjects(3)
    assert (began, ended) == ("Job 1 (x) failed, and is kept for debugging", "Job 1 (x) failed")
    assert ending.startswith("Job 1 (x) loses its debug hold in ")
    assert "corral exec -it 1" in mailbox.mails[0].get_content()


def test_a_message_outlasts_a_dead_mail_server_and_a_killed_corral(make_site, mailbox):
    site = make_site(mailbox.settings())
    site.out("run", "--name", "x", "--notify", "ada@lab.test", "--", "true")
    until(lambda: [one for one in site.client.notifications().unsent if one.failure])
    assert "Connection error" in site.out("notify")
    site.kill_server()
    mailbox.open()
    site.out("server", "start")
    until(lambda: not site.client.notifications().unsent)
    assert mailbox.subjects(1) == ["Job 1 (x) succeeded"]


def test_a_silent_webhook_holds_up_neither_jobs_nor_other_addresses_and_an_array_is_one_message(site, hook):
    site.out("run", "--notify", f"{hook.url}/silent", "--", "true")
    site.run("run", "--notify", f"{hook.url}/jobs", "--array", "1-5", "--", "true")
    ((path, body),) = until(lambda: hook.posts)
    assert (path, "5 elements succeeded" in body["message"]) == ("/jobs", True)
    hook.released.set()
    until(lambda: not site.client.notifications().unsent)


def test_the_admins_list_decides_where_messages_may_go(make_site, mailbox, hook):
    site = make_site(mailbox.open().settings(f"  allow: ['*@lab.test', '{hook.url}']"))
    for address in ("eve@other.test", f"json://127.0.0.1:{free_port()}/token", f"{hook.url}/x?redirect=yes", "what"):
        for refusal in (site.refused("notify", "set", address), site.refused("run", "--notify", address, "--", "true")):
            assert "token" not in refusal
    site.out("notify", "set", "ada@lab.test", f"{hook.url}/token")
    assert "token" not in site.out("notify")
    site.out("notify", "test")
    assert (mailbox.subjects(1), len(hook.posts)) == (["Corral: a test"], 1)
    site.out("notify", "set", f"{hook.url}/moved")
    assert "307" in site.run("notify", "test").stderr
    assert [path for path, _ in hook.posts] == ["/token", "/moved"]
    site.out("notify", "off")
    assert "not where" in site.refused("submit", "--notify-on", "end", "--", "true")


def test_turning_them_off_drops_what_waits(site):
    site.out("run", "--notify", f"json://127.0.0.1:{free_port()}", "--", "true")
    until(lambda: [one for one in site.client.notifications().unsent if one.failure])
    assert site.client.set_notifications([]).unsent == []


def test_mail_is_refused_where_no_mail_server_is_set(site):
    assert "names no mail server" in site.refused("notify", "set", "ada@lab.test")
