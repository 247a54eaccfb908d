"""Finds the cluster and the user as kubectl does: in kubeconfig files, or else in the pod's own account."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException, incluster_config
from kubernetes_asyncio.config.kube_config import ConfigNode, KubeConfigMerger
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from corral.documents import Unreadable, decode
from corral.model.errors import Refusal, did_you_mean, quoted

USUAL_FILE = "~/.kube/config"
MAX_BYTES = 2**24


class _Entry(BaseModel):
    model_config = ConfigDict(
        frozen=True, coerce_numbers_to_str=True, alias_generator=lambda name: name.replace("_", "-")
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, value: object) -> object:
        return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


class Context(_Entry):
    cluster: str
    user: str = ""
    namespace: str = ""


class Extension(_Entry):
    name: str
    extension: Any = None


class Cluster(_Entry):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = Field("", repr=False)
    extensions: tuple[Extension, ...] = ()


class Variable(_Entry):
    name: str = Field(pattern=r"^[^=\x00]+$")
    value: str = ""


class Exec(_Entry):
    command: str
    version: str = Field(alias="apiVersion")
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    hint: str = Field("", alias="installHint")
    interactive: str = Field("", alias="interactiveMode")
    wants_cluster: bool = Field(False, alias="provideClusterInfo")


class Provider(_Entry):
    name: str
    config: dict[str, Any] = Field(default_factory=dict, repr=False)


class User(_Entry):
    token: str = Field("", repr=False)
    token_file: str = Field("", alias="tokenFile")
    username: str = ""
    password: str = Field("", repr=False)
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = Field("", repr=False)
    exec: Exec | None = None
    auth_provider: Provider | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()


E = TypeVar("E", bound=_Entry)


@dataclass(frozen=True, slots=True)
class Choice:
    """One context. The paths in a cluster or a user are relative to the file that has it."""

    context: str | None  # None: the pod's own account
    namespace: str
    cluster: Cluster
    cluster_file: str
    user: User
    user_name: str
    user_file: str


def choose(kubeconfig: str | None, context: str | None, folder: str) -> Choice:
    """Raises `Refusal`."""
    listed = os.environ.get("KUBECONFIG") or USUAL_FILE
    wanted = [kubeconfig] if kubeconfig else filter(None, listed.split(os.pathsep))
    paths = [os.path.join(folder, os.path.expanduser(path)) for path in wanted]
    if present := [path for path in paths if os.path.exists(path)]:
        return _Files(present).choose(context)
    if not kubeconfig and not context and os.environ.get(incluster_config.SERVICE_HOST_ENV_NAME):
        return _own_account()
    advice = "Name the file that kubectl uses in corral.yaml: kubernetes: {kubeconfig: PATH}"
    raise Refusal(f"There is no kubeconfig at {' or '.join(paths)}. {advice}")


def read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return decode(file.read(MAX_BYTES + 1), MAX_BYTES)
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}.") from None
    except Unreadable as error:
        raise Refusal(error.problems[0].at(path)) from None


def beside(file: str, path: str) -> str:
    return os.path.join(os.path.dirname(file), os.path.expanduser(path))


class _Files(KubeConfigMerger):
    """The library reads only plain UTF-8, lets the last file name the context, and puts tokens into its messages."""

    def __init__(self, paths: list[str]) -> None:
        self.paths, self._current = paths, ""
        self._lists: dict[str, list[ConfigNode]] = {"contexts": [], "clusters": [], "users": []}
        self.config_merged = ConfigNode("kubeconfig", self._lists)
        for path in paths:
            self.load_config(path)

    def load_config(self, path: str) -> None:
        config = _parse(path)
        self._current = self._current or str(config.get("current-context") or "")
        for key in self._lists:
            items = config.get(key) or []
            if not isinstance(items, list) or not all(isinstance(one, dict) and one.get("name") for one in items):
                raise Refusal(f"{path}: {key} must be a list, and each of its items needs a name.")
            self._merge(key, items, path)

    def choose(self, name: str | None) -> Choice:
        if not (name := name or self._current):
            advice = "Choose one in corral.yaml: kubernetes: {context: NAME}"
            raise Refusal(f"{self._place} names no current context.{self._offer('context', '')} {advice}")
        context, _ = self._find(Context, "context", name)
        cluster = self._find(Cluster, "cluster", context.cluster)
        user, user_file = self._find(User, "user", context.user) if context.user else (User.model_validate({}), "")
        return Choice(name, context.namespace or "default", *cluster, user, context.user, user_file)

    @property
    def _place(self) -> str:
        return f"The kubeconfig {os.pathsep.join(self.paths)}"

    def _find(self, model: type[E], kind: str, name: str) -> tuple[E, str]:
        node = next((one for one in self._lists[f"{kind}s"] if str(one.value["name"]) == name), None)
        if node is None:
            raise Refusal(f"{self._place} has no {kind} {quoted(name)}.{self._offer(kind, name)}")
        try:
            return model.model_validate(node.value.get(kind) or {}), str(node.path)
        except ValidationError as failure:
            error = failure.errors()[0]
            key = ".".join(map(str, error["loc"])) or kind
            fault = f"lacks {key}" if error["type"] == "missing" else f"has a value of the wrong kind for {key}"
            raise Refusal(f"{node.path}: The {kind} {quoted(name)} {fault}.") from None

    def _offer(self, kind: str, name: str) -> str:
        names = [str(one.value["name"]) for one in self._lists[f"{kind}s"]]
        some = ", ".join(map(quoted, names[:8])) + " and more" * (len(names) > 8)
        return did_you_mean(name, names) or (f" Its {kind}s are {some}." if names else f" It has no {kind}s.")


def _parse(path: str) -> dict[str, Any]:
    text, yaml = read_text(path), YAML(typ="safe", pure=True)
    yaml.allow_duplicate_keys = True
    try:
        try:
            config = json.loads(text)
        except ValueError:
            config = next(iter(yaml.load_all(text)), None)
    except (YAMLError, ValueError, TypeError, AssertionError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)  # its own message would quote the line, which may hold a key
        place = f"{path}:{mark.line + 1}" if mark else path
        raise Refusal(f"{place}: This is not valid YAML. Mend the kubeconfig, or download it again.") from None
    if config is not None and (not isinstance(config, dict) or config.get("kind", "Config") != "Config"):
        what = "a web page" if re.match(r"\s*<", text) else "something else"
        raise Refusal(f"{path}: This is not a kubeconfig, but {what}. Name the file that kubectl uses.")
    return config or {}


def _own_account() -> Choice:
    token, found, namespace = incluster_config.SERVICE_TOKEN_FILENAME, Configuration(), "default"
    try:
        incluster_config.InClusterConfigLoader(token, incluster_config.SERVICE_CERT_FILENAME).load_and_set(found)
    except (ConfigException, OSError) as error:
        advice = "Give the pod automountServiceAccountToken: true, or name a kubeconfig in corral.yaml."
        raise Refusal(f"The pod's account at {os.path.dirname(token)} cannot be used: {error} {advice}") from None
    with suppress(OSError):
        namespace = Path(token).with_name("namespace").read_text().strip()
    cluster = Cluster.model_validate({"server": found.host, "certificate-authority": found.ssl_ca_cert})
    return Choice(None, namespace, cluster, token, User.model_validate({"tokenFile": token}), "", token)
