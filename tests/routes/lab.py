"""A server with something behind every route, and four kinds of caller."""

import http.client
import itertools
import json
import subprocess
from contextlib import closing
from urllib.parse import urlencode, urlsplit

from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.openpai import PASSWORD, Pai, protocol
from tests.routes.rules import FORM, JSON

PRIVATE = "xyzzy"  # in all that another user must not see


class Lab:
    """The owner's jobs, volume and belongings, and new ones for the routes that use them up."""

    def __init__(self, site, port):
        """Something listens on the `port`."""
        self.site, self.port, self._count = site, port, itertools.count()
        self.people = {"stranger": None, "other": site.person("other", password=PASSWORD)}
        self.people["admin"] = site.person("boss", admin=True, password=PASSWORD)
        self.people["owner"] = site.person("owner", ["team"], password=PASSWORD)
        self.host = urlsplit(self.people["owner"].env["CORRAL_URL"]).netloc
        self.owner, self.admin = self.people["owner"].client, self.people["admin"].client
        site.out("volume", "create", "data", "--write", "group:team")
        (folder := site.folder / PRIVATE).mkdir()
        self._job = {"folder": folder, "cpus": 0.1, "env": {"KEY": PRIVATE}}
        failing = f"run: 'echo ValueError: {PRIVATE}; exit 1'"
        self.running = self.job(f"run: echo {PRIVATE}; sleep 600", "running", interactive=True)
        self.held = self.job(failing, "debugging", debug=True)
        self.failed = [self.held, self.job(failing, "failed", array="1-2"), self.job(f"run: [/{PRIVATE}]", "failed")]
        self.failed.append(self.job(failing, "held", retries=100))
        (pai := Pai.of(self.people["owner"])).submit(protocol("walked", f"echo {PRIVATE}"))
        pai.reaches("/v2/jobs/owner~walked", "SUCCEEDED")
        self.document = self.send(None, "GET", "/api/v1/openapi.json")[1]

    def job(self, text="run: 'true'\nstart_held: true", state="held", **options):
        return self.site.reaches(self.owner.submit(text=text, **self._job | options), state).ref

    def new(self, make=lambda name: None):
        make(name := f"new{next(self._count)}")
        return name

    def file(self):
        return self.new(lambda name: self.as_admin("PUT", f"/volumes/data/content?path={name}", PRIVATE.encode()))

    def upload(self):
        return self.new(lambda name: self.as_caller("PUT", f"/volumes/data/uploads/{name}", {"path": name, "size": 0}))

    def key(self, added=False):
        subprocess.run(
            ["ssh-keygen", "-qN", "", "-t", "ed25519", "-C", name := self.new(), "-f", path := self.site.folder / name]
        )
        text = path.with_suffix(".pub").read_text()
        return self.as_admin("POST", "/ssh-keys?user=owner", {"text": text}) and name if added else text

    def as_admin(self, method, path, body):
        return self.send(self.people["admin"].token, method, f"/api/v1{path}", body)

    def as_caller(self, method, path, body):
        return self.send(self.token, method, f"/api/v1{path}", body)

    def cookie(self, person):
        """That of a new session in a browser."""
        with closing(http.client.HTTPConnection(self.host, timeout=60)) as connection:
            form = urlencode({"user": person.name, "password": PASSWORD})
            connection.request("POST", "/sign-in", form, {"Content-Type": FORM})
            return connection.getresponse().getheader("Set-Cookie").partition(";")[0]

    def send(self, token, method, target, body=None, kind=JSON, cookie=None):
        """The status and the answer. Bytes are sent as they are."""
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | ({"Cookie": cookie} if cookie else {})
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        if method == "STREAM":
            return self._open_stream(headers, target, data)
        connection = http.client.HTTPConnection(self.host, timeout=60)
        connection.request(method, target, data, headers | {"Content-Type": kind})
        with connection.getresponse() as response:
            data, is_json = response.read(), response.getheader("Content-Type") == "application/json"
        connection.close()
        return response.status, json.loads(data) if is_json else data

    def _open_stream(self, headers, target, request):
        """Past the handshake, the status is "ready" or the code of the error."""
        try:
            with connect(f"ws://{self.host}{target}", additional_headers=headers, proxy=None) as link:
                link.send(b"\x06" + request)
                answer = link.recv(60)
        except InvalidStatus as refusal:
            return refusal.response.status_code, bytes(refusal.response.body)
        return "ready" if answer[0] == 7 else json.loads(answer[1:])["code"], answer
