"""What a pod is given: variables, arguments and files. All that may be secret goes through the task's Secret."""

import base64
import json
import re
from collections.abc import Iterable, Mapping

from corral.backends.kubernetes.link.connection import Json
from corral.model import images
from corral.model.errors import Refusal, quoted
from corral.model.pods import Giver, Source
from corral.model.quantities import round_size
from corral.model.spec import RegistryLogin

MOST_BYTES = 2**20  # of a Secret
_PIECE = "CORRAL_PIECE_"


class Parcel:
    """The content of a task's Secret."""

    def __init__(self, name: str, secrets: Iterable[str]) -> None:
        self.name = name
        self._secrets = {form for value in secrets for form in (value, value.strip()) if form}
        self._keys: dict[bytes, str] = {}

    def __bool__(self) -> bool:
        return bool(self._keys)

    def is_secret(self, text: str) -> bool:
        return any(value in text for value in self._secrets)

    def put(self, text: str) -> str:
        """Returns its key."""
        return self._keys.setdefault(text.encode(errors="surrogateescape"), f"part-{len(self._keys)}")

    def data(self) -> dict[str, str]:
        if (size := sum(map(len, self._keys))) > MOST_BYTES:
            raise Refusal(
                f"its script, files and secrets come to {round_size(size)}, and a Kubernetes Secret holds 1Mi. "
                "Send large files with --upload, or keep them in a volume"
            )
        return {key: base64.b64encode(content).decode() for content, key in self._keys.items()}


class Variables:
    """The `env` of one container. Kubernetes fills in `$(NAME)`, so a text can be put together from variables."""

    def __init__(self, parcel: Parcel, late: Mapping[str, Source], open_ended: bool = False) -> None:
        """`open_ended`: it has variables whose names only the cluster knows, so a `$(NAME)` may stand for one."""
        self._parcel, self._late, self._open_ended = parcel, late, open_ended
        self._tokens = re.compile(f"({'|'.join(map(re.escape, late))})") if late else None
        self._pieces: list[Json] = []
        self._entries: list[Json] = []

    @property
    def entries(self) -> list[Json]:
        return [*self._pieces, *self._entries]

    def set(self, name: str, text: str) -> None:
        _checked(text, name)
        origin = self._origin(text) if text in self._late or self.is_plain(text) else None
        self.add({"name": name, **({"valueFrom": origin} if origin else {"value": self.word(text)})})

    def add(self, *entries: Json) -> None:
        self._entries += entries

    def set_as_it_is(self, name: str, text: str) -> None:
        """For Corral's own words."""
        self.add({"name": name, "value": escaped(text)})

    def word(self, text: str) -> str:
        """As an argument or a value is written for Kubernetes to give the program this text."""
        pieces = self._tokens.split(text) if self._tokens else [text]
        return "".join(self._piece(_checked(piece)) for piece in pieces)

    def is_plain(self, text: str) -> bool:
        """Whether it needs nothing that is filled in on the node."""
        return not (self._tokens and self._tokens.search(text)) and not (self._open_ended and "$(" in text)

    def _piece(self, text: str) -> str:
        if not (origin := self._origin(text)):
            return re.sub(r"\$(?!\()", "$$", text) if self._open_ended else escaped(text)
        name = f"{_PIECE}{len(self._pieces)}"
        self._pieces.append({"name": name, "valueFrom": origin})
        return f"$({name})"

    def _origin(self, text: str) -> Json | None:
        if source := self._late.get(text):
            if source.giver is Giver.TASK:
                return {"fieldRef": {"fieldPath": source.key}}
            kind = "secretKeyRef" if source.giver is Giver.SECRET else "configMapKeyRef"
            return {kind: {"name": source.name, "key": source.key, "optional": source.optional}}
        if not self._parcel.is_secret(text):
            return None
        return {"secretKeyRef": {"name": self._parcel.name, "key": self._parcel.put(text)}}


def in_the_open(env: Mapping[str, str], secrets: Iterable[str]) -> dict[str, Json]:
    """The entries of those variables that are the same in any pod."""
    parcel = Parcel("", secrets)
    plain = {name: _checked(text, name) for name, text in env.items() if not parcel.is_secret(text)}
    return {name: {"name": name, "value": escaped(text)} for name, text in plain.items()}


def escaped(text: str) -> str:
    return text.replace("$", "$$")


def pull_secret_data(logins: Iterable[tuple[str, RegistryLogin]]) -> dict[str, str]:
    """From pairs of an image and its login. The kubelet tries each entry whose key begins the image's name."""
    auths: dict[str, Json] = {}
    for image, login in logins:
        registry = images.registry_of(image)
        token = f"{login.username or ''}:{login.password or ''}".encode(errors="surrogateescape")
        entry = {"auth": base64.b64encode(token).decode()}
        key = "https://index.docker.io/v1/" if registry == images.DOCKER_HUB else registry
        if auths.setdefault(key, entry) != entry:
            auths[re.sub(r"(:[^/@]*)?(@.*)?$", "", images.in_full(image), count=1)] = entry
    return {".dockerconfigjson": base64.b64encode(json.dumps({"auths": auths}).encode()).decode()}


def _checked(text: str, variable: str | None = None) -> str:
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        what = f"its variable {quoted(variable)}" if variable else "an argument of it"
        raise Refusal(f"{what} is not UTF-8 text, and Kubernetes passes on no other. Give it as a file")
    return text
