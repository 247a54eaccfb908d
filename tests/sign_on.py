"""A real OpenID Connect provider on loopback."""

import json
import os
import subprocess

from tests.harness import ROOT, free_port, need, until
from tests.laptops import listens

FOLDER = ROOT / "tests/provider"


class Provider:
    def __init__(self, folder, url):
        need("node")
        if not (FOLDER / "node_modules").exists():
            need("oidc-provider (npm ci --prefix tests/provider)")
        self.port, self._accounts, self._url = free_port(), folder / "accounts.json", url
        self._accounts.write_text("{}")

    def start(self):
        command = ["node", FOLDER / "provider.js", str(self.port), f"{self._url}/api/v1/login/sso/callback"]
        self._process = subprocess.Popen([*command, self._accounts])
        until(lambda: self._process.poll() is not None or listens(self.port))
        assert self._process.poll() is None

    def stop(self):
        self._process.kill()
        self._process.wait()

    def knows(self, name, groups=("lab",), subject=None, **claims):
        subject = subject or os.urandom(6).hex()
        known = {subject: {"preferred_username": name, "groups": groups} | claims}
        self._accounts.write_text(json.dumps(json.loads(self._accounts.read_text()) | known))
        return subject
