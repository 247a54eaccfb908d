"""A real Kubernetes control plane without nodes: ordinary processes on loopback, with their state in a scratch folder.

Under root they run as `nobody`. The programs come from `.kubernetes/bin` of the checkout, or from PATH.
"""

import json
import os
import pwd
import secrets
import shutil
import ssl
import subprocess
import tempfile
import urllib.error
import urllib.request
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.harness import free_port, need, until

LOOPBACK = "127.0.0.1"
PROGRAMS = Path(__file__).parent.parent / ".kubernetes/bin"
CLIENTS = "clients"  # the authority of client certificates
RBAC = "/apis/rbac.authorization.k8s.io/v1"


def program(name):
    if not (path := shutil.which(name, path=PROGRAMS) or shutil.which(name)):
        need(name)
    return Path(path).resolve()


def rule(resource, *verbs, group=""):
    return {"apiGroups": [group], "resources": [resource], "verbs": list(verbs)}


def _new_key():
    return ec.generate_private_key(ec.SECP256R1())


def _pem(key):
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL)
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


@dataclass(frozen=True)
class Namespace:
    name: str
    kubeconfig: Path  # its context names the namespace
    token: str


class ControlPlane:
    """etcd and the API server, with RBAC. `kubeconfig` is the path of an admin's.

    `api_flags` add to the API server's flags, or replace them.
    """

    def __init__(self, api_flags=None):
        self._api_flags = api_flags or {}
        self._kubectl, *_ = map(program, ("kubectl", "etcd", "kube-apiserver"))
        self.root, nobody = Path(tempfile.mkdtemp(prefix="corral-k8s-", dir="/tmp")), pwd.getpwnam("nobody")
        self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        self._processes = {}
        self._token, self._port = secrets.token_hex(16), free_port()
        self.url, self.certificate = f"https://{LOOPBACK}:{self._port}", self.root / "certs/apiserver.crt"
        try:
            self.kubeconfig = self.write_kubeconfig("admin", self._token)
            self._write_keys()
            self._start_etcd()
            self.start_api_server()
        except BaseException:
            self.close()
            raise

    def kubectl(self, *words, input=None):
        command = [self._kubectl, "--kubeconfig", self.kubeconfig, *words]
        env = {"HOME": str(self.root / "client"), "PATH": os.defpath}
        return subprocess.run(command, input=input or "", env=env, capture_output=True, text=True, timeout=120)

    def out(self, *words, input=None):
        done = self.kubectl(*words, input=input)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *words, input=None):
        return json.loads(self.out(*words, "--output=json", input=input))

    def api(self, method, path, body=None):
        """An admin's call, far quicker than kubectl. PATCH is a merge patch. Raises `HTTPError` with the message."""
        form = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            return json.loads(self._open(path, method, body, form))
        except urllib.error.HTTPError as error:
            error.msg = error.read().decode()
            raise

    def namespace(self, tenant=False, nodes=False, labels=None):
        """A fresh one, with an admin's kubeconfig or a tenant's, who has `edit` in it and may see `nodes`."""
        name = f"test-{secrets.token_hex(4)}"
        self.api("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels or {}}})
        token = self._token
        if tenant:
            self.api("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "tenant"}})
            roles = (self.api("GET", f"{RBAC}/clusterroles/system:aggregate-to-{one}") for one in ("edit", "view"))
            self.grant(name, "tenant", [one for role in roles for one in role["rules"]])
            if nodes:
                self.grant(name, "tenant", [rule("nodes", "get", "list", "watch")], everywhere=True)
            token = self.token(name, "tenant")
        return Namespace(name, self.write_kubeconfig(name, token, name), token)

    def token(self, namespace, account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.api("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]

    def client_certificate(self, user):
        """With its key, both as PEM."""
        return self._sign(user, key := _new_key()), _pem(key)

    def grant(self, namespace, account, rules, everywhere=False):
        """Returns once the rights of the ServiceAccount hold."""
        name, kind = f"{account}-{secrets.token_hex(4)}", "ClusterRole" if everywhere else "Role"
        path = (RBAC if everywhere else f"{RBAC}/namespaces/{namespace}") + f"/{kind.lower()}"
        self.api("POST", f"{path}s", {"metadata": {"name": name}, "rules": rules})
        subjects = [{"kind": "ServiceAccount", "name": account, "namespace": namespace}]
        binding = {"metadata": {"name": name}, "subjects": subjects, "roleRef": {"kind": kind, "name": name}}
        self.api("POST", f"{path}bindings", binding)
        verb, resource, group = (rules[0][key][0] for key in ("verbs", "resources", "apiGroups"))
        until(lambda: self.allows(namespace, account, verb, resource, "" if everywhere else namespace, group))

    def allows(self, namespace, account, verb, resource, where, group=""):
        resource, _, part = resource.partition("/")
        asked = {"verb": verb, "group": group, "resource": resource, "subresource": part, "namespace": where}
        spec = {"user": f"system:serviceaccount:{namespace}:{account}", "resourceAttributes": asked}
        review = self.api("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    def write_kubeconfig(self, name, token, namespace="default"):
        """For another user, take the token from `kubectl create token ACCOUNT`."""
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": "test", "user": name, "namespace": namespace}}],
            "current-context": name,
        }
        return self._write(f"{name}.kubeconfig", json.dumps(config))

    def start_controller_manager(self):
        keys = {"service-account-private-key-file": self.root / "accounts.key", "root-ca-file": self.certificate}
        self._start_client("kube-controller-manager", keys)

    def start_scheduler(self, flags=None):
        self._start_client("kube-scheduler", flags or {})

    def start_api_server(self):
        flags = {
            "etcd-servers": self._etcd,
            "bind-address": LOOPBACK,
            "advertise-address": LOOPBACK,
            "external-hostname": LOOPBACK,
            "endpoint-reconciler-type": "none",  # the others refuse to advertise loopback
            "secure-port": self._port,
            "cert-dir": self.certificate.parent,
            "token-auth-file": self.root / "tokens.csv",
            "client-ca-file": self.root / "clients.crt",
            "authorization-mode": "RBAC",
            "service-account-issuer": self.url,
            "service-account-key-file": self.root / "accounts.key",
            "service-account-signing-key-file": self.root / "accounts.key",
            "service-cluster-ip-range": "10.96.0.0/16",  # only numbers in objects: nothing routes them
            "disable-admission-plugins": "ServiceAccount",  # so that pods need no controller manager
        }
        self._start("kube-apiserver", flags | self._api_flags)
        until(self._is_ready, timeout=180)

    def kill(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def addresses(self):
        """Both ends of every socket that its processes have open."""
        sockets = (one for process in self._processes.values() for one in psutil.Process(process.pid).net_connections())
        return {end.ip for one in sockets for end in (one.laddr, one.raddr) if end}

    def close(self):
        for name in reversed(list(self._processes)):
            self.kill(name)
        shutil.rmtree(self.root, ignore_errors=True)

    def _start_etcd(self):
        self._etcd, peer = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        flags = {
            "data-dir": self.root / "etcd-data",
            **dict.fromkeys(("listen-client-urls", "advertise-client-urls"), self._etcd),
            **dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), peer),
            "initial-cluster": f"default={peer}",
        }
        self._start("etcd", flags)

    def _start_client(self, name, flags):
        if name not in self._processes:
            unheard = {"secure-port": 0, "bind-address": LOOPBACK}
            self._start(name, {"kubeconfig": self.kubeconfig, "leader-elect": "false", **unheard, **flags})

    def _start(self, name, flags):
        if not (own := self.root / name).exists():  # the checkout may be closed to `nobody`
            try:
                os.link(program(name), own)
            except OSError:
                shutil.copy(program(name), own)
        with open(self.root / f"{name}.log", "a") as log:
            command = [own, *(f"--{flag}={value}" for flag, value in flags.items())]
            options = {"env": {"HOME": str(self.root)}, "cwd": self.root, "stdout": log, "stderr": log, **self._account}
            self._processes[name] = subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)

    def _is_ready(self):
        for name, process in self._processes.items():
            assert process.poll() is None, (self.root / f"{name}.log").read_text()[-3000:]
        try:
            for path in ("/readyz", "/api/v1/namespaces/default"):
                self._open(path)
        except OSError:
            return False
        return True

    def _open(self, path, method="GET", body=None, form="application/json"):
        trusting = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.certificate))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trusting)
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": form}
        data = None if body is None else json.dumps(body).encode()
        with opener.open(urllib.request.Request(self.url + path, data, headers, method=method), timeout=60) as reply:
            return reply.read()

    def _write_keys(self):
        self._clients_key = _new_key()
        self._write("accounts.key", _pem(_new_key()))
        self._write("clients.crt", self._sign(CLIENTS, self._clients_key, authority=True))
        self._write("tokens.csv", f"{self._token},admin,admin,system:masters\n")

    def _sign(self, name, key, authority=False):
        subject, issuer = (x509.Name.from_rfc4514_string(f"CN={one}") for one in (name, CLIENTS))
        times = (datetime.now(UTC) + timedelta(days=days) for days in (-1, 30))
        draft = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), *times)
        draft = draft.add_extension(x509.BasicConstraints(authority, None), critical=True)
        return draft.sign(self._clients_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()

    def _write(self, name, text):
        (path := self.root / name).write_text(text)
        for one in (self.root, path) if self._account else ():
            os.chown(one, self._account["user"], self._account["group"])
        return path
